// Okapi BM25. `documents` maps each document to its list of tokens. The function returned takes
// pairs of a token and its weight, and gives the score of every document that has any of them.
function bm25(documents) {
  const K = 1.5; // the larger, the longer a token's repeats keep adding to the score
  const B = 0.6; // the larger, the more a document's length counts against it
  const add = (map, key, amount) => map.set(key, (map.get(key) ?? 0) + amount);
  const average = [...documents.values()].reduce((sum, tokens) => sum + tokens.length, 0) / documents.size;
  const occurrences = new Map();
  for (const [document, tokens] of documents) {
    for (const token of tokens) {
      if (!occurrences.has(token)) occurrences.set(token, []);
      occurrences.get(token).push(document);
    }
  }

  return (weights) => {
    const scores = new Map();
    for (const [token, weight] of weights) {
      const counts = new Map();
      for (const document of occurrences.get(token) ?? []) add(counts, document, 1);
      const rarity = Math.log((documents.size + 1) / (counts.size + 0.5));
      for (const [document, count] of counts) {
        const length = documents.get(document).length / average;
        add(scores, document, (weight * rarity * count) / (count + K * (1 - B + B * length)));
      }
    }
    return scores;
  };
}
