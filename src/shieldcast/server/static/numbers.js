// The large numbers: each deviation from the design axis, with its side.
import { byId, duration, setText, word } from "./text.js";

const SIDES = { horizontal: [["◀", "left"], ["▶", "right"]], vertical: [["▼", "low"], ["▲", "high"]] };
const OFF_TARGET = { horizontal: ["left of target", "right of target"], vertical: ["below target", "above target"] };

function withSide(value, plane) {
  const size = Math.abs(Math.round(value));
  const [arrow, side] = SIDES[plane][Number(value > 0)];
  return size ? { size, arrow, side: word(side) } : { size, arrow: "", side: "" };
}

function lastSoundReading({ value, seconds }, plane, shown) {
  if (shown || value == null) return word("doubted");
  const { size, side } = withSide(value, plane);
  return seconds == null ? word("last sound", `${size} ${side}`) : word("ago", `${size} ${side}`, duration(seconds));
}

export function showNumbers(channels, beliefs) {
  for (const tile of document.querySelectorAll(".number")) {
    const each = channels[tile.dataset.channel];
    tile.hidden = !each;
    if (!each) continue;
    const plane = each.channel.split("_")[1];
    const { state, doubted, now, corridor } = each;
    const [axis, off] = [withSide(now, plane), Math.round(now - corridor.target)];
    const [, verdict, number, side, aside] = tile.children;
    const shown = now != null && !(doubted && state === "unknown");
    tile.dataset.state = state;
    number.classList.toggle("long", axis.size > 99);
    setText(verdict, state === "clear" ? "" : word(state));
    setText(number, shown ? `${axis.size}` : "–");
    setText(side, shown ? `${axis.arrow} ${axis.side}` : "");
    const fromTarget = shown && corridor.target && off ? word(OFF_TARGET[plane][Number(off > 0)], Math.abs(off)) : "";
    setText(aside, doubted ? lastSoundReading(beliefs[each.channel], plane, shown) : fromTarget);
  }
  const angles = ["roll", "pitch"].flatMap((angle) => {
    const each = beliefs[`front_${angle}`] ?? beliefs[`rear_${angle}`];
    return each?.value == null ? [] : `${word(angle)} ${each.fault ? "–" : `${each.value.toFixed(2)}°`}`;
  });
  setText(byId("angles"), angles.join("\u2003"));
}
