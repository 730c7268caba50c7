// The address says what is shown, so that every view can be bookmarked: #/queue?name=orders.

import { shared } from "./shared";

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

const route = shared(current());
addEventListener("hashchange", () => route.set(current()));

export const useRoute = route.use;

/** Changes parameters in place: Back leaves the page, and Forward finds it as it was. */
export function amend(changes: Record<string, string>) {
  history.replaceState(null, "", amended(changes));
  route.set(current());
}

/** The parameters of one part of a page, such as queues.sort for the table named queues. One that is not set is empty. */
export function useParams<Key extends string>(part: string): [(key: Key) => string, (changes: Partial<Record<Key, string>>) => void] {
  const { params } = useRoute();
  return [
    (key) => params.get(`${part}.${key}`) ?? "",
    (changes) => amend(Object.fromEntries(Object.entries(changes).map(([key, value]) => [`${part}.${key}`, String(value)]))),
  ];
}
