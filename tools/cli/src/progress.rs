//! The progress bar of a command that ends by itself.

use indicatif::{ProgressBar, ProgressStyle};

/// A bar on standard error, which shows only if that is a terminal.
pub fn bar() -> ProgressBar {
    let template = "{msg} {wide_bar} {percent:>3}%  {human_pos}/{human_len} offsets, {eta} left";
    ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}
