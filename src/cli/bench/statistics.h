/* Histograms and medians for the results of shunt bench. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A log-linear histogram, exact below 512 and within 0.2% above: each doubling has 256 buckets. Values from 2^40 up
 * share the last bucket. */
enum { HISTOGRAM_STEP_BITS = 8, HISTOGRAM_VALUE_BITS = 40 };
enum { HISTOGRAM_BUCKETS = (HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS };

struct histogram {
	uint64_t count, max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *into, const struct histogram *from);
/* Returns a percentile by the nearest-rank method, or 0 for an empty histogram. `per_million` is 500000 for the
 * median. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned per_million);

struct spread {
	double min, median, max;
};

/* Sorts `values` in place, and returns their minimum, median and maximum. `count` is at least 1. */
struct spread spread_of(double *values, size_t count);
