// The one way to change something. The broker first tries the request as a dry run, so that the dialog knows
// whether the user may, and how many messages would go, before the user confirms.

import type { ComponentChildren as Children } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { api, type Outcome } from "../broker";
import { count, plural, sentence } from "../format";
import { type Call, explain, isPassing, Refused, request, Unanswered } from "../http";
import { refreshAll, usePoll } from "../poll";
import { shared } from "../shared";
import { Problem } from "./layout";
import { toast } from "./toast";

/** What the dialog's inputs hold, by their names. An input that is empty or not ticked may be missing. */
export type Fields = Partial<Record<string, string>>;

export interface Step {
  title: string;
  /** The label of the button that takes the step. */
  verb: string;
  danger?: boolean;
  /** The request, with a path below api. It is given how many messages the user was told of. It may throw to say what is wrong with a field. */
  call: (fields: Fields, told?: number) => Call | undefined;
  /** For a step that takes messages, the sentence that says how many. Nothing is done if that is none. */
  counted?: (outcome: Outcome) => string;
  /** The sentence that tells the user what was done. */
  done: (fields: Fields, outcome: Outcome) => string;
  /** What the user must reckon with if no answer comes. */
  unsure?: string;
  onDone?: () => void;
  children: Children;
}

// A change waits for a failover to end, and the broker says so itself if that takes too long.
const changePatience = 20;

async function perform(root: string, call: Call, signal: AbortSignal, onProgress: (outcome: Outcome) => void): Promise<Outcome> {
  const headers = { Accept: "application/x-ndjson, application/json" };
  const outcome = await request({ method: "POST", patience: changePatience, headers, ...call, path: root + call.path }, signal, onProgress);
  if (outcome.error) throw new Refused(409, outcome.error);
  if (outcome.done === false) throw new Unanswered("The answer broke off part of the way through.");
  return outcome;
}

function useDryRun({ call }: Step, fields: Fields | undefined) {
  const [progress, setProgress] = useState<Outcome>();
  const check = usePoll(JSON.stringify(fields), 0, async (signal) => {
    const planned = fields && call(fields);
    return planned && perform(`${api}check/`, planned, signal, setProgress);
  });
  return { ...check, progress };
}

const share = (progress?: Outcome) => (progress?.total ? ` ${count(progress.examined)} of ${count(progress.total)}` : "");

/** A failure is shown in the dialog, which keeps what was typed. Closing it stops the request. */
function Dialog(step: Step) {
  const { title, verb, danger, counted, unsure = "It may have been done all the same: look before you try again." } = step;
  const dialog = useRef<HTMLDialogElement>(null);
  const form = useRef<HTMLFormElement>(null);
  const stop = useMemo(() => new AbortController(), []);
  const [fields, setFields] = useState<Fields>();
  const [{ busy, progress, error }, setState] = useState<{ busy?: boolean; progress?: Outcome; error?: string }>({});
  const check = useDryRun(step, fields);
  const read = () => Object.fromEntries(new FormData(form.current ?? undefined)) as Fields;
  useLayoutEffect(() => {
    dialog.current?.showModal();
    setFields(read());
  }, []);
  useEffect(() => () => stop.abort(), []);

  const submit = async (given: Fields) => {
    setState({ busy: true });
    let latest: Outcome | undefined;
    try {
      const call = step.call(given, check.data?.count);
      if (!call) return setState({});
      const outcome = await perform(api, call, stop.signal, (so) => {
        latest = so;
        setState({ busy: true, progress: so });
      });
      toast(step.done(given, outcome));
      dialog.current?.close();
      step.onDone?.();
    } catch (failure) {
      const doubt = latest ? `It took at least ${plural(latest.count, "message")}, and the rest may still be there.` : unsure;
      if (stop.signal.aborted) toast(`Stopped waiting. ${doubt}`);
      setState({ error: `${sentence(explain(failure))} ${isPassing(failure) ? doubt : ""}` });
    }
    refreshAll();
  };

  const told = counted && check.data;
  const isBarred = check.error !== undefined || !check.data || (told && told.count === 0);
  return (
    <dialog ref={dialog} aria-label={title} onClose={() => opened.set(undefined)}>
      <form
        ref={form}
        onInput={() => setFields(read())}
        onSubmit={(event) => {
          event.preventDefault();
          void submit(read());
        }}
      >
        <h2>{title}</h2>
        {counted && !check.error && <strong role="status">{told ? counted(told) : `Counting…${share(check.progress)}`}</strong>}
        {step.children}
        {!busy && (error ?? check.error) && <Problem>{error ?? sentence(check.error ?? "")}</Problem>}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            {busy ? "Stop" : "Cancel"}
          </button>
          <button type="submit" class={danger ? "danger" : "primary"} disabled={busy || isBarred}>
            {busy ? `Working…${share(progress)}` : verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

const opened = shared<Step | undefined>(undefined);

/** The dialog lives outside the page, so that no poll can change or remove what is being confirmed. */
export function Dialogs() {
  const step = opened.use();
  return step ? <Dialog {...step} /> : null;
}

/** A button that opens a dialog. */
export const Action = ({ label, primary, ...step }: Step & { label: string; primary?: boolean }) => (
  <button type="button" class={primary ? "primary" : undefined} onClick={() => opened.set(step)}>
    {label}
  </button>
);
