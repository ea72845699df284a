//! Dead letters for the records that receivers will not take.

use weir_amqp::{Error, condition};

use super::{ConsumerId, Gateway};
use crate::inlet::Destination;
use crate::plan::TopicRole;
use crate::route::FailureKind;
use crate::worker::{letter_headers, letter_numbers};

impl Gateway {
    /// A record is finished only when its letter is written.
    pub(super) fn write_letters(&mut self, id: ConsumerId) {
        let (consumer, dlq) = (&mut self.consumers[id].core, &self.site.plan.pipeline.dlq);
        let mut dying = std::mem::take(&mut consumer.dying);
        dying.retain(|&(place, _)| consumer.entry(place).is_some());
        if dying.is_empty() {
            return;
        }
        let (topic, role) = (consumer.topic.clone(), TopicRole::Letters { sources: Vec::new() });
        let mut load =
            self.site.inlet.load(Destination::Own { cluster: dlq.cluster, topic: dlq.topic.as_str().into(), role });
        for &(place, reason) in &dying {
            let record = consumer.entry(place).expect("it was just found").record.view();
            let numbers = letter_numbers(place.partition, &record);
            // It names no route, since a replay would run the middleware twice and reach every other receiver again.
            let values =
                [reason, FailureKind::Refused.as_str(), "", &topic.name, &numbers[0], &numbers[1], &numbers[2]];
            load.push(self.now_ms, record.key, record.value, letter_headers(record.headers(), values).into_iter());
        }
        self.then(self.site.inlet.send(load), move |gateway, receipt| {
            let Some(tracked) = gateway.consumers.get_mut(id) else { return };
            let cause = match receipt {
                Ok(rejected) if rejected.is_empty() => {
                    dying.iter().for_each(|&(place, _)| tracked.core.finish(place));
                    gateway.count("dead_lettered", dying.len());
                    return gateway.stir(id);
                }
                Ok(mut rejected) => rejected.swap_remove(0).failure.message,
                Err(undelivered) => undelivered.to_string(),
            };
            tracing::error!(
                topic = &*topic.name,
                "an AMQP receiver's dead letter was not written, so its links are ended: {cause}"
            );
            gateway.fail_consumer(id, &Error::new(condition::INTERNAL_ERROR, "a dead letter could not be written"));
        });
    }
}
