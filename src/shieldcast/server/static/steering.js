// The jack ring, looking in the direction of drive, and the advice in words.
import { byId, nonBreaking, setText, shrinkToFit, translated, word } from "./text.js";

/** Show the advice, or why there is none. Return it only if it may be followed. */
export function showSteering({ state, advice, lost }) {
  const withheld = lost ? word("offline") : translated(state.withheld);
  const steering = withheld ? null : advice?.steering;
  const reason = withheld || (advice ? advice.remarks.map(translated).at(-1) : word("waiting"));
  const sentence = steering ? translated(steering.sentence) : word("withheld", reason ?? "");
  const usable = steering?.groups.length ? steering : null;
  // The first sentence says what to do, and is the one to be read from afar.
  const [, first, rest] = nonBreaking(sentence).match(/^(.*?(?:\.(?= )|。|$))(.*)$/s);
  setText(byId("advice"), first);
  setText(byId("outcome"), rest.trim());
  byId("steering").classList.toggle("withheld", !usable);
  byId("decide-steering").hidden = !usable;
  shrinkToFit(byId("sentence"), 70);
  return usable;
}

export function drawJacks(canvas, { jack_bearings, readings }, steering) {
  const groups = Object.entries(jack_bearings).map(([name, degrees]) => ({
    number: Number(name.split("_").at(-1)),
    bearing: (degrees * Math.PI) / 180,
    now: readings[name],
  }));
  if (!groups.length) return canvas.placeholder(word("no readings"));
  const [cx, cy] = [canvas.width / 2, canvas.height / 2];
  const outer = Math.min(cx, cy) - 0.1;
  const [radius, thickness] = [0.69 * outer, 0.62 * outer];
  const unit = (outer / 10) * Math.min(1, 6 / groups.length);

  for (const { number, bearing, now } of groups) {
    const apart = groups.filter((other) => other.number !== number).map((other) => Math.acos(Math.cos(other.bearing - bearing)));
    const half = Math.min(Math.PI, ...apart) / 2 - 0.02;
    const advised = steering?.groups.find(({ group }) => group === number)?.advised;
    const [x, y] = [cx + radius * Math.sin(bearing), cy - radius * Math.cos(bearing)];
    canvas.arc(cx, cy, radius, bearing - half, bearing + half, "wash", thickness);
    canvas.text(word("group", number), x, y - 1.9 * unit, { size: 0.9 * unit });
    canvas.text(now?.toFixed(0) ?? "–", x, y - 0.4 * unit, { colour: "ink", size: 1.8 * unit, weight: 600 });
    if (advised == null) continue;
    // Pressures fall away at a standstill, when every arrow would point up.
    const way = now == null || readings.advance_speed < 1 || Math.abs(advised - now) < 2 ? "→" : advised > now ? "▲" : "▼";
    canvas.text(`${way}${advised.toFixed(0)}`, x, y + 1.45 * unit, { colour: "head", size: 1.7 * unit, weight: 800 });
  }
  if (!steering) return;
  const rings = Number(steering.hold.toFixed(2));
  canvas.text(word("now"), cx, cy - 0.23 * outer, { colour: "ink", size: 0.08 * outer });
  canvas.text(`▲▼ ${word("set to")}`, cx, cy - 0.12 * outer, { colour: "head", size: 0.08 * outer, weight: 800 });
  canvas.text(word("hold"), cx, cy + 0.04 * outer, { size: 0.09 * outer });
  canvas.text(word(rings > 1 ? "many rings" : "rings", rings), cx, cy + 0.17 * outer, { colour: "ink", size: 0.13 * outer, weight: 700 });
}
