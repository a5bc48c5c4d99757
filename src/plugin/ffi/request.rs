//! A request across the boundary.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use super::shim;
use super::values::{c_string, count, text};
use crate::job::{Count, Submission, Text};
use crate::plugin::hooks::{Answer, Call};
use crate::policy::RefusalCode;

const _: () =
    assert!(Text::ALL.len() == shim::BURSAR_TEXTS as usize && Text::GresPerJob as u32 == shim::BURSAR_GRES_PER_JOB);
const _: () =
    assert!(Count::ALL.len() == shim::BURSAR_COUNTS as usize && Count::Exclusive as u32 == shim::BURSAR_EXCLUSIVE);
const _: () = assert!(RefusalCode::License as u32 == shim::BURSAR_CODE_LICENSE);

/// An empty text is unset, except in an update, where it clears its field.
///
/// # Safety
/// The request's strings last for `'a`.
pub unsafe fn submission<'a>(request: &shim::bursar_request, is_update: bool) -> Submission<'a> {
    let mut job = Submission { counts: request.counts.map(count), ..Submission::default() };
    for (slot, pointer) in job.texts.iter_mut().zip(&request.texts).filter(|(_, pointer)| !pointer.is_null()) {
        // SAFETY: the caller's guarantee.
        *slot = unsafe { text(*pointer) }.filter(|text| is_update || !text.is_empty());
    }
    job
}

/// The fields that rules changed. They are copied, since writing them frees the strings that a submission borrows.
pub struct Changes(Vec<(Text, CString)>, Vec<(Count, Option<u64>)>);

pub fn changes(before: &Submission<'_>, after: &Submission<'_>) -> Changes {
    let texts = Text::ALL
        .iter()
        .filter(|field| before[**field] != after[**field])
        .map(|field| (*field, c_string(after.text(*field))));
    Changes(
        texts.collect(),
        Count::ALL
            .iter()
            .filter(|field| before[**field] != after[**field])
            .map(|field| (*field, after[*field]))
            .collect(),
    )
}

/// The request that a hook was called with, and the place for its reply.
pub struct Description {
    request: *mut shim::bursar_description,
    message: *mut *mut c_char,
    is_update: bool,
}

impl Description {
    /// # Safety
    /// Both pointers are a hook's own arguments, and the result does not outlive that call.
    pub unsafe fn new(request: *mut shim::bursar_description, message: *mut *mut c_char, is_update: bool) -> Self {
        Self { request, message, is_update }
    }

    pub fn read(&self) -> Submission<'_> {
        let mut request = MaybeUninit::uninit();
        // SAFETY: the request is live, the shim fills every field, and only `&mut self` can free its strings.
        unsafe {
            shim::bursar_read_description(self.request, self.is_update, request.as_mut_ptr());
            submission(request.assume_init_ref(), self.is_update)
        }
    }

    #[cold]
    pub fn changes_to(&self, job: &Submission<'_>) -> Changes {
        changes(&self.read(), job)
    }

    pub fn call(&self, caller: u32) -> Call {
        // SAFETY: the request is live.
        let (call, thread) = unsafe { (shim::bursar_read_call(self.request, caller), shim::bursar_thread()) };
        Call { thread, by_root: call.by_root, continues: call.continues, holds: call.holds, releases: call.releases }
    }

    pub fn write(&mut self, Changes(texts, counts): Changes) {
        // SAFETY: the request is live, and the shim copies each string.
        unsafe {
            texts.iter().for_each(|(field, text)| {
                shim::bursar_write_text(self.request, *field as u32, text.as_ptr(), self.is_update)
            });
            counts.iter().for_each(|(field, count)| {
                shim::bursar_write_count(self.request, *field as u32, count.unwrap_or(shim::BURSAR_UNSET))
            });
        }
    }

    pub fn hold(&mut self) {
        // SAFETY: the request is live.
        unsafe { shim::bursar_hold_at_submission(self.request) }
    }

    pub fn withdraw_release(&mut self) {
        // SAFETY: the request is live.
        unsafe { shim::bursar_withdraw_release(self.request) }
    }

    /// The hook's result.
    pub fn reply(self, answer: Answer) -> c_int {
        // SAFETY: the shim copies the text, and knows the releases on which there is no place for it.
        unsafe {
            if let Some(message) = &answer.message {
                shim::bursar_tell(self.message, c_string(message).as_ptr(), self.is_update);
            }
            answer.refusal.map_or(super::SUCCESS, |code| shim::bursar_error_number(code as u32))
        }
    }
}
