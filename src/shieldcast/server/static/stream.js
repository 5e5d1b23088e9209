// The event stream. Whether it is alive is judged by this browser's clock alone.

const LOST_SECONDS = 5; // The server sends a state every second.

export class StateStream {
  state = null;
  advice = null;
  #lastMessage = performance.now();
  #source;

  constructor(onState) {
    this.onState = onState;
    this.#open();
    setInterval(() => this.lost && this.#reopen(), 1000 * LOST_SECONDS);
  }

  get silence() {
    return (performance.now() - this.#lastMessage) / 1000;
  }

  get lost() {
    return this.silence > LOST_SECONDS;
  }

  #open() {
    this.#source = new EventSource("/api/events");
    this.#source.addEventListener("advice", ({ data }) => (this.advice = JSON.parse(data)));
    this.#source.addEventListener("state", ({ data }) => {
      this.state = JSON.parse(data);
      this.#lastMessage = performance.now();
      this.onState();
    });
  }

  /** A browser retries neither a stream that was refused nor one whose cable was pulled. */
  #reopen() {
    if (this.#source.readyState === EventSource.CLOSED) {
      fetch("/api/state").then(({ status }) => status === 401 && location.assign("/login"), () => {});
    }
    this.#source.close();
    this.#open();
  }
}
