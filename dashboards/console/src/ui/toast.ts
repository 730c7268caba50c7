const shownFor = 5000;

/** Says in passing that something was done. It outlasts a change of page. */
export function toast(text: string) {
  const note = Object.assign(document.createElement("p"), { textContent: text });
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), shownFor);
}
