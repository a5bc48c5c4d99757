/* Associations and QOS, from the controller's cache of them. */
#include "slurm.h"

#include <string.h>
#include <strings.h>

struct search {
	uint32_t id;
	const char *name;
	const slurmdb_qos_rec_t *found;
};

static int match_qos(void *item, void *state)
{
	const slurmdb_qos_rec_t *qos = item;
	struct search *search = state;

	if (search->name ? strcasecmp(qos->name, search->name) : qos->id != search->id)
		return 0;
	search->found = qos;
	return -1;
}

static const slurmdb_qos_rec_t *find_qos(uint32_t id, const char *name)
{
	struct search search = { .id = id, .name = name };

	if (assoc_mgr_qos_list)
		list_for_each_ro(assoc_mgr_qos_list, match_qos, &search);
	return search.found;
}

static slurmdb_assoc_rec_t *parent(const slurmdb_assoc_rec_t *association)
{
	return association && association->usage ? association->usage->parent_assoc_ptr : NULL;
}

/* Fills the list with the nearest accounts, and returns how many there are in all. */
static size_t accounts_above(const slurmdb_assoc_rec_t *association, const char **list, size_t room)
{
	size_t count = 0;

	while ((association = parent(association)))
		if (count++ < room)
			list[count - 1] = association->acct;
	return count;
}

static struct bursar_association describe_association(slurmdb_assoc_rec_t *from)
{
	struct bursar_association to = {
		.user = from->user,
		.uid = limit32(from->uid),
		.account = from->acct,
		.partition = from->partition,
		.is_default = from->is_def == 1,
		.max_minutes = enforced_minutes(from->max_wall_pj),
		.allowed_qos = (accounting_enforce & ACCOUNTING_ENFORCE_QOS) && from->usage ? from->usage->valid_qos : NULL,
	};
	slurmdb_qos_rec_t wanted = { 0 };
	const slurmdb_qos_rec_t *qos;

	assoc_mgr_get_default_qos_info(from, &wanted);
	qos = find_qos(wanted.id, wanted.name);
	to.default_qos = qos ? qos->name : NULL;
	/* From 23.02, a partition's lists of accounts cover their children. */
	if (SINCE(23, 2))
		accounts_above(from, to.ancestors, BURSAR_ANCESTORS);
	return to;
}

static slurmdb_assoc_rec_t *find_association(uint32_t uid, const char *account, const char *partition)
{
	slurmdb_assoc_rec_t wanted = { .uid = uid, .acct = (char *) account, .partition = (char *) partition }, *record = NULL;

	/* Without its cache, Slurm would ask the database. */
	if (!assoc_mgr_assoc_list)
		return NULL;
	if (!partition && default_part_loc)
		wanted.partition = default_part_loc->name;
	return assoc_mgr_fill_in_assoc(acct_db_conn, &wanted, 0, &record, true) == SLURM_SUCCESS ? record : NULL;
}

bool bursar_association(uint32_t uid, const char *account, const char *partition, struct bursar_association *found)
{
	slurmdb_assoc_rec_t *record = find_association(uid, account, partition);

	if (record)
		*found = describe_association(record);
	return record;
}

struct user_search {
	uint32_t uid;
	const char *default_account;
};

static int match_user(void *item, void *state)
{
	const slurmdb_user_rec_t *user = item;
	struct user_search *search = state;

	if (user->uid != search->uid)
		return 0;
	search->default_account = user->default_acct;
	return -1;
}

const char *bursar_default_account(uint32_t uid)
{
	struct user_search search = { .uid = uid };

	if (assoc_mgr_user_list)
		list_for_each_ro(assoc_mgr_user_list, match_user, &search);
	return search.default_account;
}

size_t bursar_ancestors(uint32_t uid, const char *account, const char *partition, const char **list, size_t room)
{
	return accounts_above(parent(find_association(uid, account, partition)), list, room);
}

static void add_relation(struct filling *filling, enum bursar_tie tie, const char *account, const char *name)
{
	struct bursar_relation *to = next_place(filling, sizeof(*to));

	if (to)
		*to = (struct bursar_relation) { .tie = tie, .account = account, .name = name };
}

static int take_parent(void *item, void *state)
{
	const slurmdb_assoc_rec_t *association = item;

	if (!association->user && parent(association))
		add_relation(state, BURSAR_PARENT, association->acct, parent(association)->acct);
	return 0;
}

struct coordination {
	struct filling *filling;
	const char *user;
};

/* Slurm also lists the accounts below those that a user was given, but older releases do not keep these up to date. */
static int take_coordinated(void *item, void *state)
{
	const slurmdb_coord_rec_t *account = item;
	struct coordination *coordination = state;

	if (account->direct)
		add_relation(coordination->filling, BURSAR_COORDINATOR, account->name, coordination->user);
	return 0;
}

static int take_roles(void *item, void *state)
{
	const slurmdb_user_rec_t *user = item;
	struct coordination coordination = { .filling = state, .user = user->name };

	if (user->admin_level >= SLURMDB_ADMIN_OPERATOR)
		add_relation(state, BURSAR_OPERATOR, NULL, user->name);
	if (user->coord_accts)
		list_for_each_ro(user->coord_accts, take_coordinated, &coordination);
	return 0;
}

size_t bursar_relations(struct bursar_relation *list, size_t room)
{
	struct filling filling = { .list = list, .room = room };

	if (assoc_mgr_assoc_list && assoc_mgr_user_list) {
		list_for_each_ro(assoc_mgr_assoc_list, take_parent, &filling);
		list_for_each_ro(assoc_mgr_user_list, take_roles, &filling);
	}
	return filling.count;
}

static int take_association(void *item, void *state)
{
	slurmdb_assoc_rec_t *association = item;
	struct bursar_association *to = association->user ? next_place(state, sizeof(*to)) : NULL;

	if (to)
		*to = describe_association(association);
	return 0;
}

size_t bursar_associations(struct bursar_association *list, size_t room)
{
	struct filling filling = { .list = list, .room = room };

	if (assoc_mgr_assoc_list)
		list_for_each_ro(assoc_mgr_assoc_list, take_association, &filling);
	return filling.count;
}

static struct bursar_qos describe_qos(const slurmdb_qos_rec_t *from)
{
	return (struct bursar_qos) {
		.name = from->name,
		.id = from->id,
		.priority = from->priority,
		.usage_factor = usage_factor(from),
		.max_minutes = enforced_minutes(from->max_wall_pj),
		.lifts_time_limit = from->flags & QOS_FLAG_PART_TIME_LIMIT,
		.lifts_max_nodes = from->flags & QOS_FLAG_PART_MAX_NODE,
		.lifts_min_nodes = from->flags & QOS_FLAG_PART_MIN_NODE,
		.overrides_partition_qos = from->flags & QOS_FLAG_OVER_PART_QOS,
	};
}

bool bursar_find_qos(const char *name, struct bursar_qos *found)
{
	const slurmdb_qos_rec_t *qos = find_qos(0, name);

	if (qos)
		*found = describe_qos(qos);
	return qos;
}

bool bursar_has_qos(const void *allowed_qos, uint32_t id)
{
	bitstr_t *bits = (bitstr_t *) allowed_qos;

	return bits && id < bit_size(bits) && bit_test(bits, id);
}

static int find_preemptor(void *item, void *id)
{
	return bursar_has_qos(((slurmdb_qos_rec_t *) item)->preempt_bitstr, *(uint32_t *) id) ? -1 : 0;
}

static int take_qos(void *item, void *state)
{
	struct bursar_qos *to = next_place(state, sizeof(*to));

	if (to)
		*to = describe_qos(item);
	return 0;
}

size_t bursar_qos_list(struct bursar_qos *list, size_t room)
{
	struct filling filling = { .list = list, .room = room };
	bool by_qos = slurm_conf.preempt_type && strstr(slurm_conf.preempt_type, "qos");

	if (assoc_mgr_qos_list)
		list_for_each_ro(assoc_mgr_qos_list, take_qos, &filling);
	for (size_t i = 0; by_qos && i < MIN(filling.count, room); i++)
		list[i].preemptible = list_for_each_ro(assoc_mgr_qos_list, find_preemptor, &list[i].id) < 0;
	return filling.count;
}
