/* Amounts, shares and times as text. */
/* exported sumOf formatAmount formatShare formatChange describeChange changeClass formatTime */

/** @type {Map<string, [step: number, names: string[]]>} */
const SCALES = new Map([
    ["nanoseconds", [1000, ["ns", "µs", "ms", "s"]]],
    ["microseconds", [1000, ["µs", "ms", "s"]]],
    ["milliseconds", [1000, ["ms", "s"]]],
    ["bytes", [1024, ["B", "KiB", "MiB", "GiB", "TiB"]]],
]);
const WHOLE_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number[]} amounts */
function sumOf(amounts) {
    return amounts.reduce((sum, amount) => sum + amount, 0);
}

/** @param {number} amount @param {string} unit A plural.
 * @param {boolean} isBare Whether a count goes without its unit. */
function formatAmount(amount, unit, isBare = false) {
    const scale = SCALES.get(unit);

    if (!scale)
        return WHOLE_NUMBER.format(amount) + (isBare ? "" : ` ${amount === 1 ? unit.replace(/s$/, "") : unit}`);

    const [step, names] = scale;
    let power = 0;
    for (; amount >= step && power + 1 < names.length; power++)
        amount /= step;

    const digits = amount < 100 ? Number(amount.toPrecision(3)) : WHOLE_NUMBER.format(amount);
    return amount ? `${digits} ${names[power]}` : "0";
}

/** Only all is 100%, and only nothing is 0%.
 * @param {number} share */
function formatShare(share) {
    if (share === 0 || share >= 1)
        return `${Math.round(100 * share)}%`;
    return share < 0.0001 ? "<0.01%" : `${Math.min(100 * share, 99.9).toFixed(share < 0.01 ? 2 : 1)}%`;
}

/** In percentage points, with "≈" before what is within noise.
 * @param {Subset} subset @param {Pair} amounts */
function formatChange(subset, amounts) {
    const change = subset.change(amounts), size = Math.abs(100 * change);

    return `${subset.isNoise(amounts) ? "≈ " : ""}${change < 0 ? "−" : "+"}${size.toFixed(size < 0.995 ? 2 : 1)}`;
}

/** @param {Subset} subset @param {Pair} amounts */
function describeChange(subset, amounts) {
    const notes = [`${formatChange(subset, amounts)} points`];

    if (!amounts[OWN] !== !amounts[BASE])
        notes.push(amounts[OWN] ? "new" : "gone");
    if (subset.isNoise(amounts))
        notes.push("within noise");
    return `${formatShare(subset.share(amounts, BASE))} → ${formatShare(subset.share(amounts))} (${notes.join(", ")})`;
}

/** @param {Subset} subset @param {Pair} amounts */
function changeClass(subset, amounts) {
    return subset.isNoise(amounts) ? "faint" : subset.change(amounts) > 0 ? "grew" : "shrank";
}

/** @param {number} milliseconds */
function formatTime(milliseconds) {
    return `${milliseconds / 1000} s`;
}
