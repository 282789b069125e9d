#include "cli/bench/report.h"

#include "cli/bench/schedule.h"

#include <string.h>

enum { MEDIAN_PER_MILLION = 500000 };

static void add_tally(struct tally *sum, const struct tally *more)
{
	sum->messages += more->messages;
	sum->bytes += more->bytes;
	sum->elapsed_ns += more->elapsed_ns;
	sum->cpu_ns += more->cpu_ns;
}

static double divide(double numerator, double denominator)
{
	return denominator > 0 ? numerator / denominator : 0;
}

void row_add_repeat(struct row *row, const struct trial *client, const struct tally *server)
{
	const struct tally *own = &client->meter.tally;
	row->median_trips_ns[row->repeats] =
		(double)histogram_percentile(&client->meter.round_trips, MEDIAN_PER_MILLION);
	row->rates[row->repeats++] = divide((double)(own->messages + server->messages) * 1e9, (double)own->elapsed_ns);
	add_tally(&row->client, own);
	add_tally(&row->server, server);
	histogram_merge(&row->round_trips, &client->meter.round_trips);
	memcpy(row->path, client->path, sizeof row->path);
	memcpy(row->reason, client->reason, sizeof row->reason);
	make_printable(row->reason);
	row->way = client->way;
}

static double median_trip_ns(const struct row *row)
{
	return (double)histogram_percentile(&row->round_trips, MEDIAN_PER_MILLION);
}

static struct spread rate_of(const struct row *row)
{
	double sorted[REPEATS_MAX];
	memcpy(sorted, row->rates, sizeof sorted);
	return spread_of(sorted, row->repeats);
}

/* Finds the kernel TCP row of the same size and shape, preferring the same kind. So a kind that does not run on kernel
 * TCP has a ratio too. */
static const struct row *find_baseline(const struct report *report, const struct row *row)
{
	const struct row *found = NULL;
	for (const struct row *other = report->rows; other < report->rows + report->row_count; other++)
		if (other->transport == &transports[KERNEL_TCP] && other->repeats && other->size == row->size &&
		    other->kind->shape == row->kind->shape && (!found || other->kind == row->kind))
			found = other;
	return found;
}

static double ratio_to(const struct row *baseline, const struct row *row)
{
	if (!baseline)
		return 0;
	if (row->kind->shape == ROUND_TRIPS)
		return divide(median_trip_ns(baseline), median_trip_ns(row));
	return divide(rate_of(row).median, rate_of(baseline).median);
}

struct summary report_summarise(const struct report *report, const struct row *row)
{
	uint64_t rate = report->options->params.rate;
	/* Times are normally halved. That would be meaningless for a get, and with --rate, where they include queueing
	 * delay. */
	bool whole_trips = row->kind->traits & GETS || rate;
	struct summary out = {
		.has_latency = row->round_trips.count > 0,
		.whole_trips = whole_trips,
		.fell_behind = !schedule_was_kept(rate, row->round_trips.count, row->client.elapsed_ns),
		.trip_share = whole_trips ? 1 : 0.5,
		.messages = row->client.messages + row->server.messages,
		.bytes = row->client.bytes + row->server.bytes,
		.rate = rate_of(row),
		.client_cpu = divide((double)row->client.cpu_ns, (double)row->client.elapsed_ns),
		.server_cpu = divide((double)row->server.cpu_ns, (double)row->server.elapsed_ns),
		.ratio = ratio_to(find_baseline(report, row), row),
	};
	out.gbps = out.rate.median * divide((double)out.bytes, (double)out.messages) * 8 / 1e9;
	out.cpu_ns_per_message = divide((double)(row->client.cpu_ns + row->server.cpu_ns), (double)out.messages);
	return out;
}

const char *report_wait_mode(const struct report *report)
{
	if (report->options->params.async)
		return report->blocking ? "blocking in poll" : "spinning on poll";
	return report->blocking ? "blocking" : "spinning";
}
