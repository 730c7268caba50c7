import type { ComponentChildren as Children } from "preact";
import { render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { explain } from "../poll";
import { Problem } from "./layout";
import { toast } from "./toast";

export interface Step {
  title: string;
  /** The label of the button that takes the step. */
  verb: string;
  danger?: boolean;
  /** Resolves to the sentence that tells the user what was done. */
  act: (field: (name: string) => string) => Promise<string>;
  onDone?: () => void;
  children: Children;
}

/** Asks before it acts. A failure is shown in the dialog, which keeps what was typed. */
function Dialog({ title, verb, danger, act, onDone, children, onClose }: Step & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ busy, error }, setState] = useState({ busy: false, error: "" });
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const submit = async (form: HTMLFormElement) => {
    setState({ busy: true, error: "" });
    try {
      toast(await act((name) => (form.elements.namedItem(name) as HTMLInputElement).value));
      dialog.current?.close();
      onDone?.();
    } catch (failure) {
      setState({ busy: false, error: explain(failure) });
    }
  };
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose} onCancel={(event) => busy && event.preventDefault()}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <h2>{title}</h2>
        {children}
        {error && <Problem>{error}</Problem>}
        <div class="actions">
          <button type="button" disabled={busy} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={danger ? "danger" : "primary"} disabled={busy}>
            {busy ? "Working…" : verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** The dialog lives outside the page, so that no poll can change or remove what is being confirmed. */
function open(step: Step) {
  const host = document.body.appendChild(document.createElement("div"));
  const close = () => {
    render(null, host);
    host.remove();
  };
  render(<Dialog {...step} onClose={close} />, host);
}

/** A button that opens a dialog. */
export const Action = ({ label, primary, ...step }: Step & { label: string; primary?: boolean }) => (
  <button type="button" class={primary ? "primary" : undefined} onClick={() => open(step)}>
    {label}
  </button>
);
