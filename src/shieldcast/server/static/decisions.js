// Journals what the crew did about the advice. The button stays ticked until the advice changes.
import { submit } from "./requests.js";

const buttons = [...document.querySelectorAll("[data-choice]")];
let current;

for (const button of buttons) {
  button.addEventListener("click", async () => {
    const { subject, choice } = button.dataset;
    const review = current;
    if (!(await submit("/api/decisions", { subject, choice, review })) || review !== current) return;
    for (const each of button.parentElement.children) each.setAttribute("aria-pressed", each === button);
  });
}

export function offerDecisions(review) {
  if (review !== current) buttons.forEach((button) => button.setAttribute("aria-pressed", false));
  current = review;
}
