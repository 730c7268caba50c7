import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the tree of components. Those that use it are drawn again when it is set. */
export function shared<T>(value: T) {
  const users = new Set<(value: T) => void>();
  return {
    get: () => value,
    set(next: T) {
      value = next;
      for (const tell of users) tell(next);
    },
    use(): T {
      const [, tell] = useState(value);
      useLayoutEffect(() => {
        users.add(tell);
        tell(value);
        return () => void users.delete(tell);
      }, []);
      return value;
    },
  };
}
