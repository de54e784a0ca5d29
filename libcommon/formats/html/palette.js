/* The colours of frames: by their kind, by the kind of wait, or in a comparison by their change. */
/* exported Palette */

const KIND_HUES = new Map([["native", 14], ["kernel", 40], ["inlined", 168]]);
const RUNTIME_HUES = [192, 216, 118, 72, 330, 250, 52, 144];
const MATCH_HUE = 286;
const GREW_HUE = 4;
const SHRANK_HUE = 215;
/** The share of a frame that one kind of wait must have, to give it its colour. */
const TELLING_SHARE = 0.8;

class Palette {
    /** @param {Profile} profile @param {boolean} isDark */
    constructor(profile, isDark) {
        this.profile = profile;
        this.isDark = isDark;
        this.match = this.color(MATCH_HUE, 0.75);
        this.noise = this.color(undefined, 0.25);
        this.waits = WAIT_KINDS.map(({ hue, strength }) => this.color(hue, strength));
        this.mixed = this.color(undefined, 0.1);
    }

    /** The page's ink can be read on any of these.
     * @param {number | undefined} hue Grey without one. @param {number} strength From 0 to 1. */
    color(hue, strength) {
        const saturation = hue === undefined ? 10 : this.isDark ? 52 : hue > 60 && hue < 200 ? 56 : 88;
        const lightness = this.isDark ? 21 + 21 * strength : 92 - 28 * strength;

        return `hsl(${hue === undefined ? 220 : hue} ${saturation}% ${lightness}%)`;
    }

    /** @param {string} kind @param {number} strength */
    ofKind(kind, strength = 0.65) {
        const hue = KIND_HUES.get(kind) || RUNTIME_HUES[this.profile.runtimes.indexOf(kind) % RUNTIME_HUES.length];

        return this.color(hue, hue ? strength : 0.3);
    }

    /** A function has one shade wherever it is, which tells it from its neighbours.
     * @param {Frame} frame @param {Subset} subset */
    ofFrame(frame, subset) {
        if (this.profile.waitKinds) {
            const sums = subset.kindsOf(frame);

            return this.waits[sums.findIndex(sum => sum >= TELLING_SHARE * frame.total[OWN])] || this.mixed;
        }
        if (!this.profile.compares)
            return this.ofKind(frame.isInlined ? "inlined" : this.profile.functions[frame.id].kind,
                0.4 + 0.45 * (frame.id * 0.618034 % 1));
        if (subset.isNoise(frame.total))
            return this.noise;

        const change = subset.change(frame.total);
        const larger = Math.max(subset.share(frame.total), subset.share(frame.total, BASE));
        return this.color(change > 0 ? GREW_HUE : SHRANK_HUE, 0.1 + 0.9 * Math.sqrt(Math.abs(change) / larger));
    }

    /** @returns {[meaning: string, color: string][]} */
    legend() {
        if (this.profile.compares)
            return [["grew", this.color(GREW_HUE, 0.8)], ["shrank", this.color(SHRANK_HUE, 0.8)],
                ["within noise", this.noise]];
        if (this.profile.waitKinds)
            return [...this.profile.presentWaitKinds()
                .map(kind => /** @type {[string, string]} */ ([WAIT_KINDS[kind].name, this.waits[kind]])),
            ["mixed", this.mixed]];

        const kinds = new Set(this.profile.functions.map(({ kind }) => kind));
        if (this.profile.frames.some(frame => frame & 1))
            kinds.add("inlined");
        return [...this.profile.runtimes, ...KIND_HUES.keys()]
            .filter(kind => kinds.has(kind)).map(kind => [kind, this.ofKind(kind)]);
    }
}
