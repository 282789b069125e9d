#include "cli/bench/plan.h"

#include <stdlib.h>

/* rstream's, when it is given only some of -S, -C and -I. */
enum { FIXED_SIZE = 1000, FIXED_COUNT = 1000 };
enum { SIZES_MAX = 33 };

bool plan_is_fixed(const struct params *params)
{
	return params->count || params->iterations;
}

struct workload plan_workload(const struct row *row, uint64_t amount)
{
	if (row->kind->shape == ROUND_TRIPS)
		return (struct workload){ .size = row->size, .count = 1, .iterations = amount };
	return (struct workload){ .size = row->size, .count = amount, .iterations = 1 };
}

struct workload plan_fixed_workload(const struct params *params, const struct row *row)
{
	struct workload workload = plan_workload(row, 1);
	if (row->kind->shape == BURSTS)
		workload.count = params->count ? params->count : FIXED_COUNT;
	if (params->iterations)
		workload.iterations = params->iterations;
	return workload;
}

static size_t list_sizes(const struct params *params, size_t sizes[SIZES_MAX])
{
	if (!params->all_sizes && (params->size || plan_is_fixed(params))) {
		sizes[0] = params->size ? (size_t)params->size : FIXED_SIZE;
		return 1;
	}
	size_t count = 0;
	sizes[count++] = 64;
	for (unsigned bits = 7; bits <= 22; bits++) {
		if (params->all_sizes || bits == 12 || bits == 16 || bits == 20)
			sizes[count++] = (size_t)1 << bits;
		if (params->all_sizes)
			sizes[count++] = (size_t)3 << (bits - 1);
	}
	return count;
}

static bool wants_kind(const struct options *options, const struct kind *kind)
{
	const struct params *params = &options->params;
	if (options->tests)
		return kind_list_picks(options->tests, kind) && (kind->shape == BURSTS || params->count <= 1);
	return !plan_is_fixed(params) || kind->shape == (params->count == 1 ? ROUND_TRIPS : BURSTS);
}

static bool wants_transport(const struct options *options, const struct kind *kind, const struct transport *transport)
{
	if (!(kind->transports & transport_bit(transport)))
		return false;
	return !transport->is_shunt || (!options->params.sockets && (options->paths & path_bit(transport->path)));
}

/* Counts the rows, and fills them in unless `rows` is NULL. */
static size_t list_rows(const struct options *options, struct row *rows)
{
	size_t sizes[SIZES_MAX], size_count = list_sizes(&options->params, sizes), count = 0;
	for (const struct kind *kind = kind_first(); kind; kind = kind->next) {
		for (size_t i = 0; i < size_count * TRANSPORT_COUNT && wants_kind(options, kind); i++) {
			const struct transport *transport = &transports[i % TRANSPORT_COUNT];
			if (!wants_transport(options, kind, transport))
				continue;
			if (rows) {
				rows[count].kind = kind;
				rows[count].transport = transport;
				rows[count].size = sizes[i / TRANSPORT_COUNT];
			}
			count++;
		}
	}
	return count;
}

int plan_rows(struct report *report)
{
	size_t count = list_rows(report->options, NULL);
	if (count == 0)
		return fail("these options leave nothing to measure: a latency test takes no --count but 1");
	report->rows = calloc(count, sizeof *report->rows);
	if (!report->rows)
		return fail("out of memory");
	report->row_count = list_rows(report->options, report->rows);
	return 0;
}
