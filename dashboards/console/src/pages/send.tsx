import { type Kind, pathOf } from "../broker";
import { Action, type Fields } from "../ui/dialog";

/** The headers that a field of the dialog stands for. */
const fieldFor: Record<string, string> = {
  priority: "Priority",
  JMSPriority: "Priority",
  expires: "Expires after",
  JMSExpiration: "Expires after",
  persistent: "Persistent",
  AMQ_SCHEDULED_DELAY: "Delay",
};

function parseHeaders(text: string): Record<string, string> {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  const pairs = lines.map((line) => {
    const [, name, value] = /^\s*([^:\s][^:]*):(.*)$/.exec(line)?.map((part) => part.trim()) ?? [];
    if (name === undefined || value === undefined) throw new Error(`“${line}” is no header: write it as name: value`);
    if (Object.hasOwn(fieldFor, name)) throw new Error(`“${name}” is no header here: use the field ${fieldFor[name]}`);
    return [name, value];
  });
  return Object.fromEntries(pairs);
}

const millis = (seconds = "") => Math.round(Number(seconds) * 1000);

function call(kind: Kind, { to, body, headers = "", priority, ttl, delay, reply_to, persistent }: Fields) {
  if (!to) return undefined;
  if (millis(ttl) > 0 && millis(ttl) <= millis(delay)) throw new Error("It would expire before its delay is over.");
  const timing = { ttl: millis(ttl), delay: millis(delay) };
  const message = {
    body,
    headers: parseHeaders(headers),
    priority: Number(priority),
    reply_to,
    persistent: Boolean(persistent),
    ...timing,
  };
  return { path: `${pathOf(kind, to)}/messages`, body: message };
}

const year = 366 * 86400;

export const Send = ({ kind, name = "" }: { kind: Kind; name?: string }) => (
  <Action
    label="Send a message"
    primary
    title="Send a message"
    verb="Send"
    call={(fields) => call(kind, fields)}
    done={({ to, delay }) => (millis(delay) > 0 ? `Scheduled a message for ${to}.` : `Sent a message to ${to}.`)}
    unsure="The message may have been stored: look before you send it again."
  >
    <label>
      To the {kind}
      <input name="to" required defaultValue={name} placeholder="orders" />
    </label>
    <label>
      Body
      <textarea name="body" rows={5} autofocus={name !== ""} />
    </label>
    <label>
      Headers, one to a line
      <textarea name="headers" rows={2} placeholder="region: eu" />
    </label>
    <div class="fields">
      <label>
        Priority
        <input name="priority" type="number" required min={0} max={9} defaultValue="4" />
      </label>
      <label>
        Expires after
        <input name="ttl" type="number" min={0} max={10 * year} step="any" placeholder="seconds" />
      </label>
      <label>
        Delay
        <input name="delay" type="number" min={0} max={10 * year} step="any" placeholder="seconds" />
      </label>
    </div>
    <label>
      Reply to
      <input name="reply_to" placeholder="replies, or topic://replies" />
    </label>
    <label class="tick">
      <input name="persistent" type="checkbox" defaultChecked />
      Persistent
    </label>
  </Action>
);
