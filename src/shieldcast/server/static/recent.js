// The latest steps. Each state adds one; if any were skipped, the server's own list is fetched.

const KEPT = 240;
const FETCH_MS = 2000;

const isAfter = (step, other) => (step.time && other.time ? step.time > other.time : step.ring > other.ring);

export class RecentSteps {
  steps = [];
  #stepsSeen = NaN;
  #complete = false;
  #fetchedAt = -Infinity;

  update(outlook) {
    if (!outlook) return;
    if (outlook.steps_seen !== this.#stepsSeen) {
      this.#complete &&= outlook.steps_seen === this.#stepsSeen + 1;
      this.#stepsSeen = outlook.steps_seen;
      const readings = outlook.channels.map((each) => [each.channel, each.age ? null : each.level]);
      this.steps.push({ time: outlook.time, ring: outlook.ring, ...Object.fromEntries(readings) });
      if (this.steps.length > KEPT) this.steps.shift();
    }
    if (!this.#complete && performance.now() - this.#fetchedAt > FETCH_MS) {
      this.#complete = true;
      this.#fetchedAt = performance.now();
      this.#fetch().catch(() => (this.#complete = false));
    }
  }

  async #fetch() {
    const { time, ring, readings } = await (await fetch("/api/recent")).json();
    const steps = time.map((_, at) => ({ time: time[at], ring: ring[at] }));
    for (const [name, values] of Object.entries(readings)) values.forEach((value, at) => (steps[at][name] = value));
    if (steps.length) this.steps = [...steps, ...this.steps.filter((step) => isAfter(step, steps.at(-1)))].slice(-KEPT);
  }
}
