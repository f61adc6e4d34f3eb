//! Categories of variables and events.

use std::sync::LazyLock;

use super::*;

#[derive(Default)]
struct Category {
    name: &'static str,
    meaning: &'static str,
    /// The indices of what it holds.
    control: Vec<c_int>,
    performance: Vec<c_int>,
    events: Vec<c_int>,
    categories: Vec<c_int>,
}

static CATEGORIES: LazyLock<[Category; 4]> = LazyLock::new(|| {
    let all = |count: usize| (0..count as c_int).collect();
    let is_counter = |&index: &c_int| performance::VARIABLES[index as usize].is_counter();
    let (counters, levels) = (0..performance::VARIABLES.len() as c_int).partition(is_counter);
    let named = |name, meaning| Category { name, meaning, ..Category::default() };
    [
        Category { categories: vec![1, 2, 3], ..named("candor", "All that Candor offers a tool.") },
        Category { control: all(control::VARIABLES.len()), ..named("settings", "The library's settings.") },
        Category {
            performance: counters,
            ..named("counters", "How often each protocol and algorithm has run.")
        },
        Category {
            performance: levels,
            events: all(event::TYPES.len()),
            ..named("queues", "Messages and receives that wait for each other.")
        },
    ]
});

unsafe fn give_indices(members: &[c_int], len: c_int, indices: *mut c_int) -> Result<()> {
    let count = members.len().min(len.count("len")?);
    arg::slice_mut("indices", indices, count).map(|room| room.copy_from_slice(&members[..count]))
}

/// `MPI_T_category_get_num`.
pub unsafe fn t_category_get_num(num_cat: *mut c_int) -> Result<()> {
    give_count(num_cat, CATEGORIES.len())
}

/// `MPI_T_category_changed`. They never do.
pub unsafe fn t_category_changed(update_number: *mut c_int) -> Result<()> {
    give_count(update_number, 0)
}

/// `MPI_T_category_get_index`.
pub unsafe fn t_category_get_index(name: *const c_char, cat_index: *mut c_int) -> Result<()> {
    give_index(cat_index, name, CATEGORIES.iter().map(|category| Some(category.name)))
}

/// `MPI_T_category_get_info`.
pub unsafe fn t_category_get_info(
    cat_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    desc: *mut c_char,
    desc_len: *mut c_int,
    num_cvars: *mut c_int,
    num_pvars: *mut c_int,
    num_categories: *mut c_int,
) -> Result<()> {
    let category = item(&*CATEGORIES, cat_index)?;
    offer(num_cvars, category.control.len() as c_int);
    offer(num_pvars, category.performance.len() as c_int);
    offer(num_categories, category.categories.len() as c_int);
    offer_string(name, name_len, category.name)?;
    offer_string(desc, desc_len, category.meaning)
}

/// `MPI_T_category_get_num_events`.
pub unsafe fn t_category_get_num_events(cat_index: c_int, num_events: *mut c_int) -> Result<()> {
    give_count(num_events, item(&*CATEGORIES, cat_index)?.events.len())
}

/// `MPI_T_category_get_cvars`.
pub unsafe fn t_category_get_cvars(cat_index: c_int, len: c_int, indices: *mut c_int) -> Result<()> {
    give_indices(&item(&*CATEGORIES, cat_index)?.control, len, indices)
}

/// `MPI_T_category_get_pvars`.
pub unsafe fn t_category_get_pvars(cat_index: c_int, len: c_int, indices: *mut c_int) -> Result<()> {
    give_indices(&item(&*CATEGORIES, cat_index)?.performance, len, indices)
}

/// `MPI_T_category_get_events`.
pub unsafe fn t_category_get_events(cat_index: c_int, len: c_int, indices: *mut c_int) -> Result<()> {
    give_indices(&item(&*CATEGORIES, cat_index)?.events, len, indices)
}

/// `MPI_T_category_get_categories`.
pub unsafe fn t_category_get_categories(cat_index: c_int, len: c_int, indices: *mut c_int) -> Result<()> {
    give_indices(&item(&*CATEGORIES, cat_index)?.categories, len, indices)
}
