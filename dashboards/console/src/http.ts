// Every request goes to the process that served the page. A failure becomes an Error that a user can read.

export async function request(path: string, init: RequestInit): Promise<Response> {
  // The page's own address may hold a login, which fetch refuses.
  const response = await fetch(new URL(path, location.origin + location.pathname), init).catch(() => {
    throw new Error("Sluice does not answer. Check that it is running and can be reached.");
  });
  if (response.ok) return response;
  // A single sign-on has ended. The server then answers the page itself by beginning another.
  if (response.headers.get("WWW-Authenticate")?.startsWith("Bearer")) location.reload();
  const isJSON = response.headers.get("Content-Type")?.startsWith("application/json");
  const cause: string = isJSON ? (await response.json()).error : await response.text();
  throw new Error(cause?.trim() || `Sluice answers with status ${response.status}.`);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request(path, { signal })).json();
}

export async function post<T>(path: string, document: object = {}, signal?: AbortSignal): Promise<T> {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(document), signal })).json();
}

export async function remove<T>(path: string): Promise<T> {
  return (await request(path, { method: "DELETE" })).json();
}
