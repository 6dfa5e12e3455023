/* The grams are sorted by their columns. STARTS has the first of each column, and one more entry. */
STRUCT(gram) {
    int length, first_word; /* in the pool */
    int column;
    float weight;
};

/* A row has a place for each length, step and first word, in that order. A launch takes `share` of them. */
STRUCT(grams_params) {
    int launch, share, places;
    int count, columns;
    int shortest, steps, words;
    int type, sums; /* whether weights add up */
};
