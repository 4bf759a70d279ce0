// Talking to the server. review/app.py is the other end.

/** The server's own words for why it did not do something. */
export class Refusal extends Error {
  constructor(words, status) {
    super(words);
    /** Whether the same request may work later, as once the disk has room. */
    this.passing = status === 503;
  }
}

/** The server has stopped, or another run has taken its port. */
export class Lost extends Error {
  constructor() {
    super("the server does not answer");
  }
}

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

async function answered(request, read) {
  let response, content;
  try {
    response = await request;
    content = await (response.ok ? read(response) : response.text());
  } catch {
    throw new Lost();
  }
  if (response.ok) return content;
  throw response.status === 403 ? new Lost() : new Refusal(content, response.status);
}

export const ask = (name, order = {}, read = (response) => response.json()) =>
  answered(fetch(`api/${name}`, { method: "POST", body: JSON.stringify(order) }), read);

export const fetchTile = (path) => answered(fetch(`tiles/${path}`), (response) => response.blob());

/**
 * Keeps asking what is new. It holds `status` and `guidance` as the server gives them, and `detections` as float64
 * columns. Events: "news", whose `detail` says whether the `results` and the `guidance` changed, and "lost".
 */
export class News extends EventTarget {
  /** The error that the last request ended in, if any. */
  trouble;
  #stamp = "";
  #results;
  #wake = () => {};
  #hurried = false;

  constructor(store) {
    super();
    this.store = store;
    store.addEventListener("saved", () => this.hurry());
  }

  async follow() {
    for (;;) {
      this.#hurried = false;
      const detail = await this.#fetch().catch((error) => void (this.trouble = error));
      this.dispatchEvent(detail ? new CustomEvent("news", { detail }) : new Event("lost"));
      await pause(60);
      if (!this.#hurried) await Promise.race([pause(this.status?.activity ? 400 : 1000), new Promise((wake) => (this.#wake = wake))]);
    }
  }

  hurry() {
    this.#hurried = true;
    this.#wake();
  }

  async #fetch() {
    const news = await ask("news", { revision: this.store.revision, stamp: this.#stamp });
    const results = news.results !== this.#results;
    if (results) this.detections = new Float64Array(await ask("detections", {}, (response) => response.arrayBuffer()));
    Object.assign(this, { status: news.status, guidance: news.guidance ?? this.guidance, trouble: undefined });
    this.round = news.status.rounds.find(({ id }) => id === news.status.round);
    [this.#stamp, this.#results] = [news.stamp, news.results];
    this.store.learn(news.edits, news.revision);
    return { results, guidance: Boolean(news.guidance) };
  }
}
