/* Associations and QOS. */
#ifndef BURSAR_ACCOUNTING_H
#define BURSAR_ACCOUNTING_H

enum { BURSAR_ANCESTORS = 16 };

struct bursar_association {
	const char *user, *account, *default_qos, *ancestors[BURSAR_ANCESTORS];
	uint64_t max_minutes;
	bool is_default;
};

struct bursar_qos {
	const char *name;
	uint64_t max_minutes;
	bool lifts_time_limit, lifts_node_limits, preemptible;
};

/* Accounting, under its lock. */
bool bursar_association(uint32_t uid, const char *account, const char *partition, struct bursar_association *found);
size_t bursar_associations(struct bursar_association *list, size_t room);
bool bursar_find_qos(const char *name, struct bursar_qos *found);
size_t bursar_qos_list(struct bursar_qos *list, size_t room);

#endif
