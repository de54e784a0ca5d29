/* Unpacks the profile that profile_json.c wrote into the page. */
/* exported OWN BASE loadProfile */

const OWN = 0;
const BASE = 1;

/** @typedef {[number, number]} Pair An amount in the report, and in the one that it is compared with. */

/**
 * @typedef {object} Run
 * @property {string} tool
 * @property {string?} invocation
 * @property {string?} host
 * @property {string?} kernel
 * @property {number} start In seconds since 1970; 0 if it is not known.
 * @property {number} end
 * @property {string} unit
 * @property {number} seen
 * @property {number} lost
 * @property {string} summary
 * @property {string} accounts
 * @property {{leaves: number[], labels: number[], values: number[], events: number[]}} rows
 */

/**
 * @typedef {object} Payload
 * @property {string} version
 * @property {string[]} runtimes
 * @property {[name: string, module: string, kind: string][]} functions
 * @property {{parents: number[], frames: number[]}} nodes A parent is so many nodes back.
 * @property {Run[]} runs The report, and any base.
 * @property {[key: string, value: string][][]} labelSets
 * @property {{rows: number[], times: number[], durations: number[], values: number[]}} ticks Parts of the report's
 *     rows, each spread evenly over its duration. In milliseconds since the start.
 */

/**
 * A function, or a label that is drawn as one. Its title is its name, with its module if another has that name.
 * @typedef {{name: string, title: string, module: string, kind: string}} Func
 */

/** A row is a stack with its labels. A frame is a function's id times two, plus one if it is inlined. */
class Profile {
    /** @param {Payload} payload */
    constructor(payload) {
        const { runs } = payload;

        this.version = payload.version;
        this.runtimes = payload.runtimes;
        this.runs = runs;
        this.compares = runs.length > 1;
        this.unit = runs[OWN].unit;
        this.ticks = payload.ticks;

        /** @type {Map<string, number>} */
        const uses = new Map();
        for (const [name] of payload.functions)
            uses.set(name, (uses.get(name) || 0) + 1);
        /** @type {Func[]} */
        this.functions = payload.functions.map(([name, module, kind]) =>
            ({ name, module, kind, title: module && uses.get(name) !== 1 ? `${name} in ${module}` : name }));
        this.idsByTitle = new Map(this.functions.map(({ title }, id) => [title, id]));

        /** The base's rows come after this many. */
        this.ownRowCount = runs[OWN].rows.leaves.length;
        /** @param {keyof Run["rows"]} name */
        const column = name => runs.map(run => run.rows[name]).reduce((all, more) => all.concat(more));
        this.values = column("values");
        this.events = column("events");
        this.labelSetOfRow = column("labels");

        const { frames, starts, ends } = unrollStacks(payload.nodes, column("leaves"));
        /** A row's stack is from its start to its end in these, outermost first. */
        this.frames = frames;
        this.starts = starts;
        this.ends = ends;

        /** @type {Map<string, Map<string, number>>} The ids of labels, by key and value. */
        this.labels = new Map();
        this.labelSets = payload.labelSets.map(
            set => new Map(set.map(([key, value]) => [key, this.labelId(key, value)])));
        for (const key of this.labels.keys())
            this.labelId(key, "(none)");
        /** @type {Uint8Array?} */
        this.waitKinds = this.compares ? null : findWaitKinds(this);
    }

    /** Numbers a label among the functions.
     * @param {string} key @param {string} value */
    labelId(key, value) {
        const values = this.labels.get(key) || new Map(), name = `${key}=${value}`;

        this.labels.set(key, values);
        if (!values.has(value))
            values.set(value, this.functions.push({ name, title: name, module: "", kind: "label" }) - 1);
        return /** @type {number} */ (values.get(value));
    }

    /** Returns the id of a row's label under a key that the profile has.
     * @param {number} row @param {string} key */
    labelOf(row, key) {
        return this.labelSets[this.labelSetOfRow[row]].get(key) || this.labelId(key, "(none)");
    }

    /** Returns how much of a tick's value falls in a range of time.
     * @param {number} tick @param {number} from @param {number} to */
    valueBetween(tick, from, to) {
        const { times, durations, values } = this.ticks;
        const overlap = Math.min(to, times[tick] + durations[tick]) - Math.max(from, times[tick]);

        return overlap > 0 ? values[tick] * overlap / durations[tick] : 0;
    }

    /** Returns the indices in WAIT_KINDS of those that some row has. */
    presentWaitKinds() {
        return [...new Set(this.waitKinds)].sort((a, b) => a - b);
    }

    /** @param {number} row */
    sideOf(row) {
        return row < this.ownRowCount ? OWN : BASE;
    }
}

/** Rows that differ only in their labels share their frames.
 * @param {Payload["nodes"]} nodes @param {number[]} leaves */
function unrollStacks(nodes, leaves) {
    const depths = new Int32Array(nodes.parents.length);
    const endOfLeaf = new Int32Array(depths.length);
    let size = 0;

    for (let node = 1; node < depths.length; node++)
        depths[node] = depths[node - nodes.parents[node]] + 1;

    const ends = Int32Array.from(leaves, leaf => endOfLeaf[leaf] || (endOfLeaf[leaf] = size += depths[leaf]));
    const frames = new Int32Array(size);
    for (let leaf = 1; leaf < depths.length; leaf++)
        for (let node = leaf, at = endOfLeaf[leaf]; at && node; node -= nodes.parents[node])
            frames[--at] = nodes.frames[node];
    return { frames, starts: ends.map((end, row) => end - depths[leaves[row]]), ends };
}

/** @param {string} base64 Of gzipped JSON. */
async function loadProfile(base64) {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);

    for (let i = 0; i < text.length; i++)
        bytes[i] = text.charCodeAt(i);

    const packed = /** @type {ReadableStream} */ (new Response(bytes).body);
    return new Profile(await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json());
}
