// Uploads a survey, and shows what the import found or refused.
import { post } from "./requests.js";
import { byId, setList, translated, word } from "./text.js";

function show(outcome, lines = []) {
  Object.assign(byId("outcome"), { textContent: outcome, hidden: false });
  setList(byId("found"), lines);
}

function summary({ offered, used, waiting, readings, built_rings }) {
  if (!offered) return word("already there");
  const counts = used ? word("added", used, offered, readings, built_rings) : word("kept", offered);
  return waiting ? `${counts} ${word("waiting", waiting)}` : counts;
}

byId("upload").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { file, kind } = Object.fromEntries(new FormData(event.target));
  const query = new URLSearchParams({ name: [...file.name].slice(-100).join(""), kind });
  const button = event.target.querySelector("button");
  if (button.disabled) return;
  button.disabled = true;
  show(word("working"));
  try {
    const upload = await (await post(`/api/surveys?${query}`, file, "application/octet-stream")).json();
    show(summary(upload), [
      ...upload.mapped.map(({ header, channel, unit }) => `${header} → ${channel}${unit ? ` (${unit})` : ""}`),
      ...upload.left_out.map((column) => word("left out", translated(column))),
      ...upload.notes.map(translated),
    ]);
  } catch (error) {
    show(word("refused", error.message));
  }
  button.disabled = false;
});
