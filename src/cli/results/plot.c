#include "cli/results/plot.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 760, HEIGHT = 450, MARGIN = 20, LEFT = 104, RIGHT = 610, TOP = 72, BOTTOM = 372 };
/* The viewer picks the font, so text gets room for a wide one. */
enum {
	LETTER_WIDTH = 7,
	TITLE_LETTERS = 72,
	LINE_LETTERS = 112,
	LEGEND_LETTERS = 13,
	LEGEND_STEP = 24,
	Y_TICKS_MAX = 10
};

/* Okabe and Ito's colours, which differ under each kind of colour blindness. The markers differ in grey too. */
static const struct {
	const char *colour, *marker;
} styles[PLOT_SERIES_MAX] = {
	{ "#0072b2", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z" },
	{ "#cc79a7", "m0 5.5l5.5-9.5h-11z" },
	{ "#009e73", "m-4-4h8v8h-8z" },
	{ "#d55e00", "m0-5.5l5.5 9.5h-11z" },
	{ "#444444", "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z" },
	{ "#e69f00", "m5.5 0l-9.5 5.5v-11z" },
	{ "#56b4e9", "m-5.5 0l9.5 5.5v-11z" },
	{ "#999999", "m-5-5h10l-10 10h10z" },
};

/* The vertical axis counts in steps of the sequence 1, 2, 5, 10, 20..., in which step 0 is 1. */
struct frame {
	double x_low, x_high;
	int low_step, high_step, stride;
};

static double step_value(int step)
{
	static const double leads[] = { 1, 2, 5 };
	int decade = (int)floor(step / 3.0);
	return leads[step - 3 * decade] * pow(10, decade);
}

static void fit_steps(struct frame *frame, double low, double high)
{
	int first = 3 * (int)floor(log10(low)) - 3, last = 3 * (int)ceil(log10(high)) + 3;
	while (step_value(first + 1) < low)
		first++;
	while (step_value(last - 1) > high)
		last--;
	frame->low_step = first;
	frame->high_step = last;
	frame->stride = last - first <= Y_TICKS_MAX ? 1 : 3 * (1 + (last - first) / (3 * Y_TICKS_MAX));
}

static struct frame fit_frame(const struct plot *plot)
{
	double left = INFINITY, right = -INFINITY, low = INFINITY, high = 0;
	for (const struct plot_series *series = plot->series; series < plot->series + plot->series_count; series++) {
		for (const struct plot_point *point = series->points; point < series->points + series->count; point++) {
			left = fmin(left, point->x);
			right = fmax(right, point->x);
			low = fmin(low, point->y);
			high = fmax(high, point->y);
		}
	}
	double padding = plot->shows_values || left == right ? 0.5 : (right - left) * 0.04;
	struct frame frame = { .x_low = left - padding, .x_high = right + padding };
	fit_steps(&frame, low / 1.05, high * (plot->shows_values ? fmax(1.2, pow(high / low, 0.1)) : 1.05));
	return frame;
}

static double across(const struct frame *frame, double x)
{
	return LEFT + (RIGHT - LEFT) * (x - frame->x_low) / (frame->x_high - frame->x_low);
}

static double down(const struct frame *frame, double y)
{
	double low = step_value(frame->low_step), high = step_value(frame->high_step);
	return BOTTOM - (BOTTOM - TOP) * log(y / low) / log(high / low);
}

static void write_escaped(FILE *out, const char *text, size_t letters_max)
{
	size_t length = strlen(text), shown = length > letters_max ? letters_max - 1 : length;
	for (size_t i = 0; i < shown; i++) {
		if (strchr("<>&\"'", text[i]))
			fprintf(out, "&#%d;", text[i]);
		else
			fputc(text[i], out);
	}
	if (shown < length)
		fputs("&#8230;", out);
}

static void write_text(FILE *out, double x, double y, const char *attributes, const char *text, size_t letters_max)
{
	fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
	write_escaped(out, text, letters_max);
	fputs("</text>\n", out);
}

static void write_y_axis(FILE *out, const struct plot *plot, const struct frame *frame)
{
	for (int step = frame->low_step; step <= frame->high_step; step++) {
		if (step % frame->stride)
			continue;
		double y = down(frame, step_value(step));
		fprintf(out, "<path d=\"M%d %.1fH%d\" stroke=\"#e2e2e2\"/>\n", LEFT, y, RIGHT);
		write_text(out, LEFT - 8, y + 4, "text-anchor=\"end\"", plot->format_y(step_value(step)).text,
		           QUANTITY_MAX);
	}
	write_text(out, -(TOP + BOTTOM) / 2.0, MARGIN + 6, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
	           plot->y_title, LINE_LETTERS);
}

static void write_x_axis(FILE *out, const struct plot *plot, const struct frame *frame)
{
	/* Labels get equal room, so that those that remain of an even series are evenly spaced. */
	double room = 0, previous = -INFINITY;
	for (size_t i = 0; i < plot->tick_count; i++)
		room = fmax(room, (double)(strlen(plot->ticks[i].label.text) + 1) * LETTER_WIDTH);
	for (const struct plot_tick *tick = plot->ticks; tick < plot->ticks + plot->tick_count; tick++) {
		double x = across(frame, tick->x);
		if (x < LEFT || x > RIGHT || x - previous < room)
			continue;
		previous = x;
		fprintf(out, "<path d=\"M%.1f %dV%d\" stroke=\"#e2e2e2\"/>\n", x, TOP, BOTTOM);
		write_text(out, x, BOTTOM + 18, "text-anchor=\"middle\"", tick->label.text, QUANTITY_MAX);
	}
	write_text(out, (LEFT + RIGHT) / 2.0, BOTTOM + 40, "text-anchor=\"middle\"", plot->x_title, LINE_LETTERS);
}

static void write_marker(FILE *out, const struct plot_series *series, double x, double y)
{
	fprintf(out, "<path d=\"M%.1f %.1f%s\" fill=\"%s\" stroke=\"#fff\" stroke-width=\"0.7\"/>\n", x, y,
	        styles[series->style].marker, styles[series->style].colour);
}

static void open_line(FILE *out, const struct plot_series *series)
{
	fprintf(out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\"%s points=\"",
	        styles[series->style].colour, series->dashed ? " stroke-dasharray=\"6 3\"" : "");
}

static void write_series(FILE *out, const struct plot *plot, const struct frame *frame,
                         const struct plot_series *series)
{
	const struct plot_point *end = series->points + series->count;
	fputs("<g class=\"series\"><title>", out);
	write_escaped(out, series->name, LINE_LETTERS);
	fputs("</title>\n", out);
	open_line(out, series);
	for (const struct plot_point *point = series->points; point < end; point++)
		fprintf(out, "%.1f,%.1f ", across(frame, point->x), down(frame, point->y));
	fputs("\"/>\n", out);
	for (const struct plot_point *point = series->points; point < end; point++) {
		double x = across(frame, point->x), y = down(frame, point->y);
		write_marker(out, series, x, y);
		if (plot->shows_values)
			write_text(out, x, y - 10, "text-anchor=\"middle\"", plot->format_y(point->y).text,
			           QUANTITY_MAX);
	}
	fputs("</g>\n", out);
}

static void write_legend_entry(FILE *out, const struct plot_series *series, int y)
{
	if (series->count > 1) {
		open_line(out, series);
		fprintf(out, "%d,%d %d,%d\"/>\n", RIGHT + 12, y, RIGHT + 45, y);
	}
	write_marker(out, series, RIGHT + 28.5, y);
	write_text(out, RIGHT + 52, y + 4, "class=\"legend\"", series->name, LEGEND_LETTERS);
}

void plot_write(FILE *out, const struct plot *plot)
{
	struct frame frame = fit_frame(plot);
	fprintf(out,
	        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
	        "role=\"img\" "
	        "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" fill=\"#222\">\n<title>",
	        WIDTH, HEIGHT, WIDTH, HEIGHT);
	write_escaped(out, plot->title, PLOT_TEXT_MAX);
	/* A white background keeps the chart readable on a dark page. */
	fprintf(out, "</title>\n<rect width=\"%d\" height=\"%d\" rx=\"6\" fill=\"#fff\"/>\n", WIDTH, HEIGHT);
	write_text(out, MARGIN, 30, "font-size=\"16\" font-weight=\"bold\"", plot->title, TITLE_LETTERS);
	write_text(out, MARGIN, 50, "font-size=\"11\" fill=\"#555\"", plot->subtitle, LINE_LETTERS);
	write_text(out, MARGIN, HEIGHT - 14, "font-size=\"11\" fill=\"#555\"", plot->footnote, LINE_LETTERS);
	write_y_axis(out, plot, &frame);
	write_x_axis(out, plot, &frame);
	fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#888\"/>\n", LEFT, TOP,
	        RIGHT - LEFT, BOTTOM - TOP);
	for (size_t i = 0; i < plot->series_count; i++) {
		write_series(out, plot, &frame, &plot->series[i]);
		write_legend_entry(out, &plot->series[i], TOP + 10 + (int)i * LEGEND_STEP);
	}
	fputs("</svg>\n", out);
}
