// A message's body: as text if it is that, or else as bytes.

import { useMemo, useState } from "preact/hooks";
import { api, type Message, pathOf } from "../broker";
import { bytes, sentence } from "../format";
import { explain, stream } from "../http";
import { Problem } from "../ui/layout";

const dumpedBytes = 1024;

/** Text has no control characters but tabs and line breaks. */
const isText = ({ base64, body }: Message) => !base64 && !/[^\P{Cc}\t\n\r]/u.test(body);

export const summaryOf = (message: Message) => (isText(message) ? message.body.slice(0, 200) || "(empty)" : "(binary)");

const bytesOf = ({ base64, body }: Message) =>
  base64 ? Uint8Array.from(atob(body), (letter) => letter.charCodeAt(0)) : new TextEncoder().encode(body);

function hexDump(data: Uint8Array): string {
  const width = 8;
  const hex = (n: number, digits: number) => n.toString(16).padStart(digits, "0");
  return Array.from({ length: Math.ceil(data.length / width) }, (_, row) => {
    const line = [...data.subarray(row * width, (row + 1) * width)];
    const letters = line.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    return `${hex(row * width, 4)}  ${line
      .map((byte) => hex(byte, 2))
      .join(" ")
      .padEnd(3 * width)} ${letters.join("")}`;
  }).join("\n");
}

/** Saves nothing unless all of it has come. */
async function download(queue: string, message: Message) {
  const pieces: BlobPart[] = [];
  const call = { path: `${api}${pathOf("queue", queue)}/messages/${message.place}/body`, patience: 20 };
  for await (const piece of stream(call, new AbortController().signal)) pieces.push(piece);
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), {
    href,
    download: `${message.id || message.place}.${isText(message) ? "txt" : "bin"}`,
  }).click();
  URL.revokeObjectURL(href);
}

export function Body({ queue, message }: { queue: string; message: Message }) {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: string }>({});
  const { text, length } = useMemo(() => {
    const data = bytesOf(message);
    const dumped = data.subarray(0, dumpedBytes);
    return isText(message) ? { text: message.body, length: data.length } : { text: hexDump(dumped), length: dumped.length };
  }, [message]);
  const save = () => {
    setState({ busy: true });
    download(queue, message).then(
      () => setState({}),
      (failure) => setState({ error: sentence(explain(failure)) }),
    );
  };
  return (
    <div class="body">
      <pre>{text}</pre>
      <div class="actions muted">
        <button type="button" disabled={busy} onClick={save}>
          {busy ? "Downloading…" : "Download"}
        </button>
        {!isText(message) && "The body is not text. "}
        {length < message.size && `Only the first ${bytes(length)} of ${bytes(message.size)} are shown.`}
      </div>
      {error && <Problem>{error}</Problem>}
    </div>
  );
}
