// The way in and the way out. Each ends by loading the page anew, so that nothing of another user's stays on it.

import { useState } from "preact/hooks";
import { sentence } from "../format";
import { explain, get, type Refused, request } from "../http";
import { usePoll } from "../poll";
import { Problem } from "../ui/layout";
import { toast } from "../ui/toast";

const { signal } = new AbortController();
const linkedPage = "linked page";

/** The identity provider sends the browser back to the first page, so the one that was asked for is kept here. */
function signOn() {
  sessionStorage.setItem(linkedPage, location.hash);
  location.assign("login");
}

/** Goes to the page that was asked for before a single sign-on, if one has just ended. */
export function returnFromSignOn() {
  const hash = sessionStorage.getItem(linkedPage);
  sessionStorage.removeItem(linkedPage);
  if (hash && !location.hash) location.replace(hash);
}

export const logOut = () =>
  request({ path: "logout", method: "POST" }, signal).then(
    () => location.reload(),
    (failure) => toast(`You are still logged in. ${sentence(explain(failure))}`),
  );

function logIn(form: FormData) {
  const login = new TextEncoder().encode(`${form.get("user")}:${form.get("password")}`);
  const headers = { Authorization: `Basic ${btoa(String.fromCharCode(...login))}` };
  return request({ path: "login", method: "POST", headers, patience: 35 }, signal);
}

export function Login({ refusal }: { refusal: Refused }) {
  const ways = usePoll("", 0, (signal) => get<{ signOn: boolean }>("login/ways", signal));
  // To be asked for a login is no error, but to lack the right to look is one.
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: string }>(
    refusal.status === 403 ? { error: refusal.message } : {},
  );
  return (
    <form
      class="login card"
      onSubmit={(event) => {
        event.preventDefault();
        setState({ busy: true });
        logIn(new FormData(event.currentTarget)).then(
          () => location.reload(),
          (failure) => setState({ error: explain(failure) }),
        );
      }}
    >
      <h1 class="brand">
        <img src="console/icon.svg" width={26} height={26} alt="" />
        Log in to Sluice
      </h1>
      <label>
        User name
        <input name="user" required autofocus autocomplete="username" autocapitalize="none" />
      </label>
      <label>
        Password
        <input name="password" type="password" required autocomplete="current-password" />
      </label>
      {error && <Problem>{sentence(error)}</Problem>}
      <button type="submit" class="primary" disabled={busy}>
        Log in
      </button>
      {ways.data?.signOn && (
        <button type="button" onClick={signOn}>
          Use single sign-on
        </button>
      )}
    </form>
  );
}
