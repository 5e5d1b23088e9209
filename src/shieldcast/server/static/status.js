// Where the shield is, and whether the screen can be believed.
import { byId, duration, setText, word } from "./text.js";

export function showStatus({ state, silence, lost }) {
  const age = state?.age == null ? null : state.age + silence;
  const stale = state && (age == null || age > state.stale_after);
  const status = lost ? "lost" : stale ? "stale" : state ? "live" : "connecting";
  document.body.dataset.status = status;
  byId("banner").hidden = !(lost || stale);
  if (lost) setText(byId("banner"), `✕ ${word("lost", duration(silence))}`);
  else if (stale) setText(byId("banner"), `▲ ${age == null ? word("silent") : word("stale", duration(age))}`);
  setText(byId("age"), age == null ? word("no age") : word("age", duration(age)));
  if (!state) return;

  const chainage = state.readings.chainage;
  const place = [chainage != null && `${word("chainage")} ${chainage.toFixed(1)} m`, state.time?.slice(0, 19).replace("T", " ")];
  setText(byId("ring"), state.ring == null ? "" : word("ring", state.ring));
  setText(byId("place"), place.filter(Boolean).join("\u2003"));
  byId("simulated").hidden = !state.simulated;
}
