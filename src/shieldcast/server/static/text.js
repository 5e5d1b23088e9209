// Text in the page's language, and the only ways in which it is put on the page.

const language = document.documentElement.lang.slice(0, 2);
const words = new Map(
  [...document.querySelectorAll("[data-word]")].map((each) => [each.dataset.word, each.textContent.trim()]),
);

/** Return one of the template's words, with values in place of {0}, {1} and so on. */
export const word = (key, ...values) => words.get(key).replace(/\{(\d)\}/g, (_, at) => values[at]);

/** Return a sentence from the server in the page's language. It comes plain, or in every language. */
export const translated = (sentence) => sentence?.[language] ?? sentence ?? "";

export const byId = (id) => document.getElementById(id);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Keep each number with its unit, and each group with its pressure. */
export const nonBreaking = (text) => text.replace(/(group )?(\d+) (to |区调至 )(?=\d)|(\d) (?=mm|m |bar|[Mk]Pa|o'clock|环|点)/g, (all) => all.replaceAll(" ", "\u00a0"));

const fitted = new WeakMap();

/** Shrink the text in a box until none is cut off, but not below `least` per cent. */
export function shrinkToFit(box, least) {
  const basis = `${box.clientHeight} ${innerWidth} ${box.textContent}`;
  if (fitted.get(box) === basis) return;
  fitted.set(box, basis);
  for (let share = 100; share >= least; share -= 5) {
    box.style.fontSize = `${share}%`;
    if (box.scrollHeight <= box.clientHeight) break;
  }
}

export function setList(list, texts) {
  while (list.children.length > texts.length) list.lastChild.remove();
  texts.forEach((text, at) => setText(list.children[at] ?? list.appendChild(document.createElement("li")), text));
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}
