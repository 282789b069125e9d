#include "cli/bench/plan.h"

#include <stdlib.h>

/* rstream's defaults, for when only some of -S, -C and -I are given. */
enum { FIXED_SIZE = 1000, FIXED_COUNT = 1000 };
/* The ladder is the sizes of --size all: each power of two, and from 128 up the midpoints between them too. */
enum { LADDER_FROM_BITS = 6, MIDPOINTS_FROM_BITS = 7, LADDER_TO_BITS = 22, SIZES_MAX = 2 * (LADDER_TO_BITS + 1) };
enum { SWEEP_SIZE = 1 << 20, SWEEP_ALL_SIZE = 3 << (LADDER_TO_BITS - 1) };

struct sizes {
	const struct params *params;
	const struct kind *kind;
	size_t count, list[SIZES_MAX];
};

bool plan_is_fixed(const struct params *params)
{
	return params->count || params->iterations;
}

struct workload plan_workload(const struct row *row, uint64_t amount)
{
	if (row->kind->shape != BURSTS)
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
	workload.rate = params->rate;
	return workload;
}

static void offer_size(struct sizes *sizes, size_t size)
{
	if (kind_takes_size(sizes->kind, size) && params_size_fits(sizes->params, size))
		sizes->list[sizes->count++] = size;
}

static void offer_ladder(struct sizes *sizes)
{
	offer_size(sizes, 0);
	for (unsigned bits = sizes->kind->traits & MESSAGES ? 0 : LADDER_FROM_BITS; bits <= LADDER_TO_BITS; bits++) {
		offer_size(sizes, (size_t)1 << bits);
		if (bits >= MIDPOINTS_FROM_BITS)
			offer_size(sizes, (size_t)3 << (bits - 1));
	}
}

static struct sizes list_sizes(const struct options *options, const struct kind *kind)
{
	static const size_t usual[] = { 0, 64, 4 << 10, 64 << 10, 1 << 20 };
	const struct params *params = &options->params;
	struct sizes sizes = { .params = params, .kind = kind };
	if (params->size != NO_SIZE)
		offer_size(&sizes, (size_t)params->size);
	else if (kind->shape == SWEEP)
		offer_size(&sizes, params->all_sizes ? SWEEP_ALL_SIZE : SWEEP_SIZE);
	else if (params->all_sizes)
		offer_ladder(&sizes);
	else if (plan_is_fixed(params))
		offer_size(&sizes, FIXED_SIZE);
	else if (!options->tests && kind->headline_size)
		offer_size(&sizes, kind->headline_size);
	else
		for (size_t i = 0; i < sizeof usual / sizeof *usual; i++)
			offer_size(&sizes, usual[i]);
	return sizes;
}

static bool is_chosen(const struct options *options, const struct kind *kind)
{
	const struct params *params = &options->params;
	if (options->tests)
		return kind_list_picks(options->tests, kind);
	if (!(kind->traits & STANDARD))
		return kind->headline_size && params->size == NO_SIZE && !params->all_sizes && !plan_is_fixed(params);
	return !plan_is_fixed(params) || kind->shape == (params->count == 1 || params->rate ? ROUND_TRIPS : BURSTS);
}

/* Why the options rule a kind out, or NULL. */
static const char *find_obstacle(const struct params *params, const struct kind *kind)
{
	if (kind->shape != BURSTS && params->count > 1)
		return "takes no --count but 1";
	if (params->size != NO_SIZE && !kind_takes_size(kind, params->size))
		return params->size ? "takes no --size above 64 KiB" : "takes no --size of 0; --test message does";
	if (params->rate && kind->shape != ROUND_TRIPS)
		return "takes no --rate, which is for the latency tests";
	if (params->connections > 1 && !(kind->traits & MULTIPLEXES))
		return "takes no --connections but 1; the stream and message tests do";
	if (params->size != NO_SIZE && !params_size_fits(params, params->size))
		return "takes at most 256 MiB as --size times --connections";
	if (params->fork && kind->traits & ON_ENDPOINT)
		return "takes no --fork, since an endpoint stays with the process that opened it";
	if (params->sockets && !(kind->transports & ON_KERNEL_SOCKETS))
		return "does not run on --sockets";
	return NULL;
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
	size_t count = 0;
	for (const struct kind *kind = kind_first(); kind; kind = kind->next) {
		if (!is_chosen(options, kind) || find_obstacle(&options->params, kind))
			continue;
		struct sizes sizes = list_sizes(options, kind);
		for (size_t i = 0; i < sizes.count * TRANSPORT_COUNT; i++) {
			const struct transport *transport = &transports[i % TRANSPORT_COUNT];
			if (!wants_transport(options, kind, transport))
				continue;
			if (rows) {
				rows[count].kind = kind;
				rows[count].transport = transport;
				rows[count].size = sizes.list[i / TRANSPORT_COUNT];
			}
			count++;
		}
	}
	return count;
}

static int explain_empty_plan(const struct options *options)
{
	for (const struct kind *kind = kind_first(); kind; kind = kind->next) {
		const char *obstacle = find_obstacle(&options->params, kind);
		if (obstacle && is_chosen(options, kind))
			return fail("these options leave nothing to measure: %s-%s %s", kind->variant, kind->name,
			            obstacle);
	}
	return fail("these options leave nothing to measure");
}

size_t plan_repeats(const struct params *params, const struct row *row)
{
	return row->kind->shape == SWEEP ? 1 : (size_t)params->repeats;
}

int plan_rows(struct report *report)
{
	size_t count = list_rows(report->options, NULL);
	if (count == 0)
		return explain_empty_plan(report->options);
	report->rows = calloc(count, sizeof *report->rows);
	if (!report->rows)
		return fail("out of memory");
	report->row_count = list_rows(report->options, report->rows);
	return 0;
}
