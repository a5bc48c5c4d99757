/* Reads the reservations. */
#include "slurm.h"

#include <string.h>

static enum bursar_repeat repeat(uint64_t flags)
{
	if (flags & RESERVE_FLAG_HOURLY)
		return BURSAR_HOURLY;
	if (flags & RESERVE_FLAG_DAILY)
		return BURSAR_DAILY;
	if (flags & RESERVE_FLAG_WEEKDAY)
		return BURSAR_WEEKDAY;
	if (flags & RESERVE_FLAG_WEEKEND)
		return BURSAR_WEEKEND;
	return (flags & RESERVE_FLAG_WEEKLY) ? BURSAR_WEEKLY : BURSAR_ONCE;
}

/* A floating reservation stays ahead of the clock, so its time never passes. */
static const char *only_account(const slurmctld_resv_t *from)
{
	if (from->account_cnt != 1 || (from->ctld_flags & RESV_CTLD_ACCT_NOT) || (from->flags & (RESERVE_FLAG_MAINT | RESERVE_FLAG_TIME_FLOAT)))
		return NULL;
	return from->account_list[0];
}

static int take_reservation(void *item, void *state)
{
	const slurmctld_resv_t *from = item;
	struct bursar_reservation *to = next_place(state, sizeof(*to));

	if (to)
		*to = (struct bursar_reservation) {
			.name = from->name,
			.partition = from->partition,
			.account = only_account(from),
			.partial_tres = (from->ctld_flags & RESV_CTLD_FULL_NODE) ? NULL : from->tres_fmt_str,
			.nodes = from->node_bitmap,
			.start = from->start_time_first,
			.changed = from->start_time,
			.end = from->end_time,
			.repeat = repeat(from->flags),
			.is_flexible = from->flags & LENDS_OTHER_NODES,
			.replaces_busy_nodes = from->flags & RESERVE_FLAG_REPLACE,
			.replaces_down_nodes = from->flags & RESERVE_FLAG_REPLACE_DOWN,
		};
	return 0;
}

size_t bursar_reservations(struct bursar_reservation *list, size_t room)
{
	struct filling filling = { .list = list, .room = room };

	if (resv_list)
		list_for_each_ro(resv_list, take_reservation, &filling);
	return filling.count;
}

struct search {
	const char *name, *partition;
};

static int match_name(void *item, void *state)
{
	const slurmctld_resv_t *reservation = item;
	struct search *search = state;

	if (strcmp(reservation->name, search->name))
		return 0;
	search->partition = reservation->partition;
	return -1;
}

const char *bursar_reserved_partition(const char *reservation)
{
	struct search search = { .name = reservation };

	if (resv_list)
		list_for_each_ro(resv_list, match_name, &search);
	return search.partition;
}
