/* The boundary between Slurm and bursar's Rust: flat copies of Slurm's records, alike in every release.
 *
 * Strings are borrowed from Slurm. They are NULL where unset, and last as long as the lock that guards them.
 * Numbers are BURSAR_UNSET where Slurm has NO_VAL, or no limit.
 * A function that fills a list returns how many there are, which may be more than it had room for.
 */
#ifndef BURSAR_H
#define BURSAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <slurm/slurm_version.h>

static const uint64_t BURSAR_UNSET = UINT64_MAX;
static const uint32_t BURSAR_SLURM_VERSION = SLURM_VERSION_NUMBER;

/* Slurm's own types, which only the shim looks into. */
struct bursar_description;
struct bursar_record;

/* Both in the order of Rust's `Text` and `Count`, which say what they mean. */
enum bursar_text {
	BURSAR_ACCOUNT,
	BURSAR_PARTITION,
	BURSAR_QOS,
	BURSAR_USER,
	BURSAR_NAME,
	BURSAR_RESERVATION,
	BURSAR_FEATURES,
	BURSAR_LICENSES,
	BURSAR_WORK_DIR,
	BURSAR_COMMENT,
	BURSAR_WCKEY,
	BURSAR_MAIL_USER,
	BURSAR_NODE_LIST,
	BURSAR_EXCLUDE,
	BURSAR_OUTPUT,
	BURSAR_ERROR,
	BURSAR_SUBMIT_HOST,
	BURSAR_ARRAY,
	BURSAR_GRES_PER_JOB,
	BURSAR_GRES_PER_NODE,
	BURSAR_GRES_PER_SOCKET,
	BURSAR_GRES_PER_TASK,
	BURSAR_CPUS_PER_GRES,
	BURSAR_MEMORY_PER_GRES,
	BURSAR_TEXTS
};

enum bursar_count {
	BURSAR_UID,
	BURSAR_TIME_LIMIT,
	BURSAR_TIME_MIN,
	BURSAR_MIN_NODES,
	BURSAR_MAX_NODES,
	BURSAR_TASKS,
	BURSAR_TASKS_PER_NODE,
	BURSAR_TASKS_PER_SOCKET,
	BURSAR_TASKS_PER_CORE,
	BURSAR_TASKS_PER_GPU,
	BURSAR_CPUS_PER_TASK,
	BURSAR_MIN_CPUS,
	BURSAR_MIN_CPUS_PER_NODE,
	BURSAR_THREADS_PER_CORE,
	BURSAR_SOCKETS_PER_NODE,
	BURSAR_MEMORY_PER_NODE,
	BURSAR_MEMORY_PER_CPU,
	BURSAR_EXCLUSIVE,
	BURSAR_OVERCOMMIT,
	BURSAR_SPREAD,
	BURSAR_REQUEUE,
	BURSAR_INTERACTIVE,
	BURSAR_ARRAY_TASKS,
	BURSAR_ARGUMENTS,
	BURSAR_ARGUMENT_BYTES,
	BURSAR_COUNTS
};

struct bursar_request {
	const char *texts[BURSAR_TEXTS];
	uint64_t counts[BURSAR_COUNTS];
};

/* What a call of job_submit or job_modify says beside the request. */
struct bursar_call {
	bool by_root;
	bool continues; /* a later component of a heterogeneous job */
	bool holds;
	bool releases;
};

enum bursar_phase { BURSAR_PENDING, BURSAR_BOOTING, BURSAR_RUNNING, BURSAR_SUSPENDED, BURSAR_RESIZING, BURSAR_ENDED, BURSAR_NEVER_RAN };

enum bursar_hold { BURSAR_NOT_HELD, BURSAR_HELD_BY_USER, BURSAR_HELD_BY_ADMIN, BURSAR_HELD_AT_SUBMISSION };

/* Enough to tell whether a job has changed. */
struct bursar_glimpse {
	uint32_t id;
	uint32_t fingerprint;
	uint32_t array_tasks;
};

struct bursar_job {
	struct bursar_glimpse glimpse;
	enum bursar_phase phase;
	enum bursar_hold hold;
	char label_mark; /* '_' for an array's task, '+' for a component, else 0 */
	uint32_t label_whole, label_part;
	uint32_t leader; /* the first component of a heterogeneous job, else 0 */
	int64_t submitted, started, resized, ended;
	uint64_t seconds;
	uint32_t site_factor;
	bool backfilled, requeued;
	const char *state, *allocation, *reason;
	struct bursar_request request;
};

struct bursar_factor {
	uint32_t id, factor;
};

enum bursar_grain { BURSAR_BY_CPU, BURSAR_BY_CORE, BURSAR_BY_SOCKET, BURSAR_BY_NODE };

struct bursar_partition {
	const void *record;
	const char *name, *alternate, *allow_accounts, *deny_accounts, *allow_qos, *deny_qos;
	uint64_t default_minutes, max_minutes, qos_minutes, min_nodes, max_nodes, nodes;
	uint64_t default_mb_per_cpu, default_mb_per_node, default_mb_per_gpu, default_cpus_per_gpu, max_mb_per_cpu;
	enum bursar_grain grain;
	bool is_default, closed, ignores_memory, one_task_per_core, preemptible;
};

struct bursar_node {
	uint64_t cpus, threads_per_core, sockets, memory_mb;
	const char *gres, *features;
};

struct bursar_settings {
	const char *cluster, *state_folder;
	bool enforces_associations;
	uint32_t age_weight, association_weight, fair_share_weight, size_weight, partition_weight, qos_weight;
};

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

enum bursar_code {
	BURSAR_CODE_POLICY,
	BURSAR_CODE_ACCESS,
	BURSAR_CODE_ACCOUNT,
	BURSAR_CODE_PARTITION,
	BURSAR_CODE_PARTITION_CLOSED,
	BURSAR_CODE_QOS,
	BURSAR_CODE_TIME_LIMIT,
	BURSAR_CODE_TIME_MISSING,
	BURSAR_CODE_NODES,
	BURSAR_CODE_SHAPE,
	BURSAR_CODE_MEMORY,
	BURSAR_CODE_GRES,
	BURSAR_CODE_FEATURE,
	BURSAR_CODE_LICENSE
};

/* The process. None of these needs a lock. */
bool bursar_is_controller(void);
const char *bursar_missing_symbol(void);
bool bursar_is_copy(void);
bool bursar_is_in_charge(void);
void bursar_policy_path(char *path, size_t room);
void bursar_log(bool is_error, const char *line);
void bursar_block_signals(void);
int32_t bursar_thread(void);
bool bursar_has_answered(int32_t thread);
void bursar_lock_jobs(bool for_writing);
void bursar_unlock_jobs(bool for_writing);
void bursar_lock_accounting(void);
void bursar_unlock_accounting(void);

/* A request, in a hook. */
void bursar_read_description(const struct bursar_description *from, bool is_update, struct bursar_request *request);
struct bursar_call bursar_read_call(const struct bursar_description *from, uint32_t caller);
void bursar_write_text(struct bursar_description *to, enum bursar_text field, const char *text, bool is_update);
void bursar_write_count(struct bursar_description *to, enum bursar_count field, uint64_t count);
void bursar_hold_at_submission(struct bursar_description *to);
void bursar_withdraw_release(struct bursar_description *to);
void bursar_tell(char **message, const char *text, bool is_update);
int bursar_error_number(enum bursar_code code);

/* Jobs, under the job lock. Those that change a job need it for writing. */
int64_t bursar_jobs_changed(void);
size_t bursar_job_count(void);
size_t bursar_glimpses(struct bursar_glimpse *list, size_t room);
struct bursar_record *bursar_find_job(uint32_t id);
void bursar_read_job(const struct bursar_record *from, bool is_ending, int64_t now, struct bursar_job *job);
void bursar_park(struct bursar_record *job, const char *reason);
void bursar_release(struct bursar_record *job);
void bursar_hand_over(struct bursar_record *job);
void bursar_set_site_factor(struct bursar_record *job, uint32_t factor);
/* These two pass over a job that is gone, is held, or has a priority that an admin set. */
void bursar_set_site_factors(const struct bursar_factor *list, size_t count);
void bursar_reprioritize(uint32_t id, uint32_t factor);

/* The cluster, under the configuration, partition and node locks. */
int64_t bursar_partitions_changed(void);
struct bursar_settings bursar_settings(void);
size_t bursar_partitions(struct bursar_partition *list, size_t room);
size_t bursar_nodes(const void *partition, struct bursar_node *list, size_t room);
const char *bursar_reservation_partition(const char *name);

/* Accounting, under its lock. */
bool bursar_association(uint32_t uid, const char *account, const char *partition, struct bursar_association *found);
size_t bursar_associations(struct bursar_association *list, size_t room);
bool bursar_find_qos(const char *name, struct bursar_qos *found);
size_t bursar_qos_list(struct bursar_qos *list, size_t room);

#endif
