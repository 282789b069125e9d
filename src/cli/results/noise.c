#include "cli/results/noise.h"

#include <math.h>

/* The least standard deviation assumed: the relative width of a histogram bucket. Medians in one bucket are recorded as
 * equal, but may differ by this much. */
#define DEVIATION_MIN (1.0 / 256)
enum { SLICES = 200, HALVINGS = 48 };

bool sample_of(const json_t *values, struct sample *out)
{
	*out = (struct sample){ .count = json_array_size(values) };
	double squares = 0;
	for (size_t i = 0; i < out->count; i++) {
		double value = json_number_value(json_array_get(values, i));
		if (value <= 0)
			return false;
		double before = log(value) - out->mean;
		out->mean += before / (double)(i + 1);
		squares += before * (log(value) - out->mean);
	}
	if (out->count > 1)
		out->variance = fmax(squares / (double)(out->count - 1), DEVIATION_MIN * DEVIATION_MIN);
	return out->count > 0;
}

/* With t = sqrt(freedom) / tan(angle), the tail of Student's distribution beyond t is in proportion to the integral of
 * sin^(freedom - 1) from 0 to the angle. That is bounded, and the midpoint rule gives it to three figures. */
static double tail_area(double angle, double freedom)
{
	double sum = 0;
	for (int i = 0; i < SLICES; i++)
		sum += pow(sin(angle * (i + 0.5) / SLICES), freedom - 1);
	return sum * angle / SLICES;
}

/* The t that is exceeded, on either side, with probability `risk`. */
static double critical_t(double freedom, double risk)
{
	double low = 0, high = M_PI_2, wanted = risk * tail_area(M_PI_2, freedom);
	for (int i = 0; i < HALVINGS; i++) {
		double middle = (low + high) / 2;
		if (tail_area(middle, freedom) < wanted)
			low = middle;
		else
			high = middle;
	}
	return sqrt(freedom) / tan(high);
}

double noise_margin(const struct sample *one, const struct sample *other, double risk)
{
	double a = one->variance / (double)one->count, b = other->variance / (double)other->count;
	double freedom = (a + b) * (a + b) / (a * a / (double)(one->count - 1) + b * b / (double)(other->count - 1));
	return critical_t(freedom, risk) * sqrt(a + b);
}
