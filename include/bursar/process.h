/* The controller as a process. */
#ifndef BURSAR_PROCESS_H
#define BURSAR_PROCESS_H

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

#endif
