// The address says what is shown, so that every view can be bookmarked: #/queue?name=orders.

import { useEffect, useState } from "preact/hooks";

export interface Route {
  page: string;
  params: URLSearchParams;
}

export function href(page: string, params: Record<string, string> = {}): string {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== "")).toString();
  return `#/${page}${query && `?${query}`}`;
}

function current(): Route {
  const [, page = "", query = ""] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { page, params: new URLSearchParams(query) };
}

/** The address of this page with some parameters changed. */
export function amended(changes: Record<string, string>): string {
  const { page, params } = current();
  return href(page, { ...Object.fromEntries(params), ...changes });
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = () => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
