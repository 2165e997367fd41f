//! Lets values whose lives do not overlap share a scratch buffer.

use crate::{Buffer, BufferId, Place, Plan};

/// Takes a plan with one buffer per value.
pub(crate) fn reuse(Plan { precision, buffers: values, mut stages, waves }: Plan) -> Plan {
    let mut last_use = vec![None; values.len()];
    for (index, stage) in stages.iter().enumerate() {
        stage
            .reads()
            .into_iter()
            .chain([stage.target])
            .for_each(|value| last_use[value] = Some(index));
    }
    let mut buffers: Vec<Buffer> = Vec::new();
    let mut home: Vec<Option<BufferId>> = vec![None; values.len()];
    for (value, buffer) in values.iter().enumerate() {
        // A resident that is only read in pieces, or widened, takes no room of its own.
        let unread = matches!(buffer.place, Place::Resident(_)) && last_use[value].is_none();
        if buffer.place != Place::Scratch && !unread {
            home[value] = Some(buffers.len());
            buffers.push(buffer.clone());
        }
    }
    let mut free: Vec<BufferId> = Vec::new();
    let mut dying = Vec::new();
    let mut wave_ends = waves.iter().map(|wave| wave.stages().end).peekable();
    for (index, stage) in stages.iter_mut().enumerate() {
        // The target is placed before the reads are freed, so that it is none of them.
        let touched: Vec<BufferId> = stage.reads().into_iter().chain([stage.target]).collect();
        stage.target = *home[stage.target]
            .get_or_insert_with(|| claim(&values[stage.target], &mut buffers, &mut free));
        for read in stage.reads_mut() {
            *read = home[*read].expect("a value is written before it is read");
        }
        let dead = |&value: &usize| {
            values[value].place == Place::Scratch && last_use[value] == Some(index)
        };
        dying.extend(touched.into_iter().filter(dead).filter_map(|value| home[value]));
        // A wave's stages run at once, so none may take a buffer from another.
        if wave_ends.next_if_eq(&(index + 1)).is_some() {
            free.append(&mut dying);
        }
    }
    Plan { precision, buffers, stages, waves }
}

/// The free buffer that must grow least, and among those the smallest; or a new one.
fn claim(wanted: &Buffer, buffers: &mut Vec<Buffer>, free: &mut Vec<BufferId>) -> BufferId {
    let candidates = (0..free.len()).filter(|&i| buffers[free[i]].dtype == wanted.dtype);
    let best = candidates.min_by_key(|&i| {
        let elements = buffers[free[i]].elements;
        (wanted.elements.saturating_sub(elements), elements)
    });
    let Some(best) = best else {
        buffers.push(wanted.clone());
        return buffers.len() - 1;
    };
    let id = free.swap_remove(best);
    buffers[id].elements = buffers[id].elements.max(wanted.elements);
    id
}
