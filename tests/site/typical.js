// The rules that choose the seeds on which the live figures open. They run after a figure's own scripts.

/** Of an odd number of seeds, the one whose `measures` differ from their medians by the smallest factor. */
function mostTypical(seeds, measures) {
  const table = range(seeds).map(measures);
  const medians = table[0].map((_, j) => table.map((row) => row[j]).sort((a, b) => a - b)[(seeds - 1) / 2]);
  const factors = table.map((row) => Math.max(...row.map((x, j) => Math.max(x / medians[j], medians[j] / x))));
  return factors.indexOf(Math.min(...factors));
}

/**
 * The seed of the prompt whose error, with the weight cΛ⁻¹, stays nearest to the median error as each mean
 * in turn goes round the ring. One task would not do: uneven class counts cost little until two means are close.
 */
export function typicalPrompt(state) {
  const { classes, norm, testLength } = state;
  const covariance = covarianceOf(state);
  const W = ldaWeight(classes, covariance);
  const tasks = range(classes).flatMap((k) => range(6).map((sixths) => {
    const turned = { ...state, phase: state.phase + (sixths * Math.PI) / 3 };
    const means = range(classes).map((j) => times(norm, evenMean(j === k ? turned : state, j)));
    return { means, queries: drawQueries(means, covariance, 200) };
  }));
  const origins = range(classes).map(() => [0, 0]);
  return mostTypical(101, (seed) => {
    const { counts, sums: noise } = countsAndSums(drawExamples(origins, covariance, testLength, seed), classes);
    return tasks.map(({ means, queries }) => {
      const sums = means.map((mean, k) => plus(times(counts[k], mean), noise[k]));
      return inferenceError(transformerRule(W, { counts, sums }), queries);
    });
  });
}

/** The seed of the sample whose condition number and threshold are nearest to their medians. */
export const typicalSample = (opening) => mostTypical(101, (seed) => {
  const { curvatures: [flat, steep], edge } = landscape({ ...opening, seed });
  return [steep / flat, edge];
});
