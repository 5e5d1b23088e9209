// Uploads a survey, and shows what the import found or refused.
import { post } from "./requests.js";
import { byId, said, word, writeList } from "./words.js";

function show(outcome, lines = []) {
  Object.assign(byId("outcome"), { textContent: outcome, hidden: false });
  writeList(byId("found"), lines);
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
    const found = await (await post(`/api/surveys?${query}`, file, "application/octet-stream")).json();
    show(summary(found), [
      ...found.mapped.map(({ header, channel, unit }) => `${header} → ${channel}${unit ? ` (${unit})` : ""}`),
      ...found.left_out.map((column) => word("left out", said(column))),
      ...found.notes.map(said),
    ]);
  } catch (error) {
    show(word("refused", error.message));
  }
  button.disabled = false;
});
