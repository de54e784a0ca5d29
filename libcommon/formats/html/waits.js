/* The kinds of wait, which a profile has if its label "wait" is the tools' own. */
/* exported WAIT_KINDS findWaitKinds describeKinds */

/** In the order in which they are stacked. A hue and a strength are as for Palette.color().
 * @type {{value: string, name: string, hue?: number, strength: number}[]} */
const WAIT_KINDS = [
    { value: "none", name: "running", hue: 112, strength: 0.85 },
    { value: "runqueue", name: "runqueue", hue: 52, strength: 1 },
    { value: "throttled", name: "throttled", hue: 28, strength: 1.05 },
    { value: "lock", name: "lock", hue: 356, strength: 0.8 },
    { value: "page_fault", name: "page_fault", hue: 322, strength: 0.5 },
    { value: "disk", name: "disk", hue: 252, strength: 0.65 },
    { value: "network", name: "network", hue: 210, strength: 1 },
    { value: "pipe", name: "pipe", hue: 174, strength: 1.2 },
    { value: "poll", name: "poll", hue: 196, strength: 0.35 },
    { value: "sleep", name: "sleep", hue: 232, strength: 0.15 },
    { value: "child", name: "child", hue: 24, strength: 0.25 },
    { value: "other", name: "other", strength: 0.9 },
];

/** Returns each row's index in WAIT_KINDS; or null if a row has no kind, as when the label is a program's own.
 * @param {Profile} profile */
function findWaitKinds(profile) {
    const kindsOfSets = profile.labelSets.map(set =>
        WAIT_KINDS.findIndex(({ value }) => profile.functions[set.get("wait") || 0].name === `wait=${value}`));

    return !profile.labels.has("wait") || kindsOfSets.includes(-1) ? null
        : Uint8Array.from(profile.labelSetOfRow, set => kindsOfSets[set]);
}

/** As in "lock 75.0%, running 25.0%".
 * @param {number[]} sums By kind. */
function describeKinds(sums) {
    return WAIT_KINDS.map(({ name }, kind) => ({ name, share: sums[kind] / sumOf(sums) }))
        .filter(({ share }) => share).sort((a, b) => b.share - a.share)
        .map(({ name, share }) => `${name} ${formatShare(share)}`).join(", ");
}
