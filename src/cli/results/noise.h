/* Tests whether two sets of repeats differ by more than noise, with Welch's t interval on their logarithms. Logarithms,
 * because timings vary by a factor and not by an amount; Welch's, because two runs may have different variances.
 * docs/reference/results.md explains the method. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct sample {
	size_t count;
	double mean, variance; /* of the natural logarithms */
};

/* Computes the statistics of a JSON array. Returns false if it is empty or has a value that is not above 0. */
bool sample_of(const json_t *values, struct sample *out);
/* The half-width of the interval around the difference of the means, which misses the truth with probability `risk`.
 * Each sample has two values or more. */
double noise_margin(const struct sample *one, const struct sample *other, double risk);
