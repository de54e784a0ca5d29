/* Keeps a change of the view from redoing the work that does not depend on it. */
/* exported cached */

/** Returns a function that calls `compute` only if its arguments differ from the last ones. It may be given
 * more arguments than `compute` takes.
 * @template {unknown[]} Arguments @template Result @param {(...given: Arguments) => Result} compute
 * @returns {(...given: [...Arguments, ...unknown[]]) => Result} */
function cached(compute) {
    /** @type {{given: unknown[], result: Result} | undefined} */
    let last;

    return (...given) => {
        if (!last || last.given.some((argument, i) => argument !== given[i]))
            last = { given, result: compute(.../** @type {Arguments} */ (/** @type {unknown} */ (given))) };
        return last.result;
    };
}
