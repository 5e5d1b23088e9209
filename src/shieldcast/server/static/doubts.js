// Accepts or withdraws doubted readings. The buttons stay off until the page has been drawn again.
import { submit } from "./requests.js";

const buttons = document.querySelectorAll("[data-verdict]");
const enable = (on) => buttons.forEach((button) => (button.disabled = !on));

for (const button of buttons) {
  button.addEventListener("click", async () => {
    const row = button.closest("[data-doubt]");
    if (!confirm(`${button.textContent}: ${row.firstElementChild.innerText}`)) return;
    const { verdict } = button.dataset;
    const unit = (verdict === "accept" && row.querySelector("[name=unit]")?.value.trim()) || null;
    enable(false);
    if (await submit(`/api/doubts/${verdict}`, { id: row.dataset.doubt, unit })) location.reload();
    else enable(true);
  });
}
