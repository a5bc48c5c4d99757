//! Gives the library its declarations of the shim's functions. It needs no Slurm; `scripts/build-shim` builds the shim.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::{env, fs};

use bindgen::callbacks::{ItemInfo, ItemKind, ParseCallbacks};

const BUILD_ID: &str = "scripts/build-id";
const IMPORTS: &str = "src/plugin/ffi/imports.c";
const LAYOUT: &str = "src/plugin/ffi/verdict.ld";

/// Lists the shim's functions, and links each to its weak import in `imports.c`.
#[derive(Clone, Debug, Default)]
struct ShimFunctions(Rc<RefCell<BTreeSet<String>>>);

impl ParseCallbacks for ShimFunctions {
    fn generated_link_name_override(&self, item: ItemInfo<'_>) -> Option<String> {
        if item.kind != ItemKind::Function || !item.name.starts_with("bursar_") {
            return None;
        }
        self.0.borrow_mut().insert(item.name.into());
        Some(format!("imported_{}", item.name))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["include", BUILD_ID, IMPORTS] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let functions = ShimFunctions::default();
    bindgen::builder()
        .header("include/bursar.h")
        .allowlist_item("bursar_.*|BURSAR_.*")
        .prepend_enum_name(false)
        .layout_tests(false)
        .parse_callbacks(Box::new(functions.clone()))
        .generate()?
        .write_to_file(out.join("shim.rs"))?;
    let list: Vec<String> = functions.0.borrow().iter().map(|name| format!("X({name})")).collect();
    fs::write(out.join("shim_functions.h"), format!("#define SHIM_FUNCTIONS(X) {}\n", list.join(" ")))?;
    cc::Build::new().file(IMPORTS).include(&out).warnings_into_errors(true).try_compile("imports")?;

    let id = Command::new("sh").arg(BUILD_ID).output()?;
    if !id.status.success() {
        return Err(format!("{BUILD_ID} failed: {}", String::from_utf8_lossy(&id.stderr)).into());
    }
    println!("cargo::rustc-env=BURSAR_BUILD_ID={}", String::from_utf8(id.stdout)?.trim());

    // Slurm unloads plugins, and the bookkeeper's code must outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed={LAYOUT}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-T,{}", std::path::absolute(LAYOUT)?.display());
    Ok(())
}
