/* Whether two sets of repeats differ by more than they scatter: Welch's t interval on their logarithms. Timings scatter
 * by a factor rather than by an amount, and two runs need not scatter alike. docs/results.md explains the method. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct sample {
	size_t count;
	double mean, variance; /* of the natural logarithms */
};

/* False unless the list has values, all above 0. */
bool sample_of(const json_t *values, struct sample *out);
/* The half-width of the interval around the difference of the means, which misses the truth with probability `risk`.
 * Each sample has two values or more. */
double noise_margin(const struct sample *one, const struct sample *other, double risk);
