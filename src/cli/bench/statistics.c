#include "cli/bench/statistics.h"

#include <stdlib.h>

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

static size_t bucket_of(uint64_t value)
{
	if (value >> HISTOGRAM_VALUE_BITS)
		return HISTOGRAM_BUCKETS - 1;
	unsigned shift = 63 - (unsigned)__builtin_clzll(value | STEPS) - HISTOGRAM_STEP_BITS;
	return (size_t)shift * STEPS + (size_t)(value >> shift);
}

static uint64_t middle_of(size_t bucket)
{
	size_t shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
	return ((uint64_t)(bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
	histogram->buckets[bucket_of(value)]++;
	histogram->count++;
	if (value > histogram->max)
		histogram->max = value;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	if (from->max > into->max)
		into->max = from->max;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned per_million)
{
	uint64_t rank = (histogram->count * per_million + 999999) / 1000000, seen = 0;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS && rank < histogram->count; i++) {
		seen += histogram->buckets[i];
		if (seen >= rank)
			return middle_of(i) < histogram->max ? middle_of(i) : histogram->max;
	}
	return histogram->max;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

struct spread spread_of(double *values, size_t count)
{
	qsort(values, count, sizeof *values, ascending);
	double median = (values[(count - 1) / 2] + values[count / 2]) / 2;
	return (struct spread){ .min = values[0], .median = median, .max = values[count - 1] };
}
