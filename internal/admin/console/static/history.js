// What the charts draw. The broker keeps no history, so it starts when the page is opened.

const KEPT_MS = 15 * 60_000;
/** Rates are averaged over this long. */
const RATE_MS = 3000;
/** Nothing is drawn or averaged across a longer silence. */
export const GAP_MS = 70_000;
/** Besides the queue on show, this many of the deepest keep a history. */
const MAX_QUEUES = 200;

export class Series {
  points = [];

  /** The counts start again whenever epoch changes. */
  add(time, epoch, {depth, unsettled, enqueued, dequeued}) {
    const point = {time, epoch, depth, unsettled, enqueued, dequeued};
    let base;
    for (let i = this.points.length - 1; i >= 0; i--) {
      const earlier = this.points[i];
      if (earlier.epoch !== epoch || earlier.enqueued > enqueued || earlier.dequeued > dequeued || time - earlier.time > GAP_MS) break;
      base = earlier;
      if (time - earlier.time >= RATE_MS) break;
    }
    if (base && time > base.time) {
      point.in = ((enqueued - base.enqueued) * 1000) / (time - base.time);
      point.out = ((dequeued - base.dequeued) * 1000) / (time - base.time);
    }
    this.#push(point);
  }

  /** Notes a time at which nothing was known. */
  miss(time) {
    this.#push({time});
  }

  #push(point) {
    this.points.push(point);
    while (point.time - this.points[0].time > KEPT_MS) this.points.shift();
  }

  get latest() {
    return this.points.at(-1) ?? {};
  }
}

export const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);

export class History {
  broker = new Series();
  #queues = new Map();

  add(time, broker, queues, onShow) {
    const {countedSince, enqueued, dequeued} = broker;
    this.broker.add(time, countedSince, {depth: sum(queues, 'depth'), unsettled: sum(queues, 'unsettled'), enqueued, dequeued});
    const ranked = queues.toSorted((a, b) => b.depth - a.depth || b.enqueued - a.enqueued);
    const kept = ranked.filter((queue, i) => i < MAX_QUEUES || queue.name === onShow);
    this.#queues = new Map(kept.map(queue => [queue.name, this.of(queue.name)]));
    for (const queue of kept) this.of(queue.name).add(time, countedSince, queue);
  }

  miss(time) {
    for (const series of [this.broker, ...this.#queues.values()]) series.miss(time);
  }

  of(queue) {
    return this.#queues.get(queue) ?? new Series();
  }
}
