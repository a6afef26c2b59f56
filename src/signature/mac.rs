//! The `hmac` crate's HMAC, keyed once and run in place.
//!
//! `hmac::Hmac` is this same core and buffer, but it is cloned whole and finalised by value. Those
//! copies are a noticeable part of a small delivery's check.

use hmac::{
    EagerHash, KeyInit,
    block_api::HmacCore,
    digest::{
        Output,
        block_api::{Buffer, FixedOutputCore, UpdateCore},
    },
};
use zeroize::Zeroize;

/// An HMAC that has been keyed. It is wiped on drop.
#[derive(Clone)]
pub(crate) struct MacKey<D: EagerHash>(HmacCore<D>);

/// The MAC of one message, which is wiped on drop.
pub(crate) struct Mac<D: EagerHash> {
    core: HmacCore<D>,
    buffer: Buffer<HmacCore<D>>,
    output: Output<HmacCore<D>>,
}

impl<D: EagerHash> MacKey<D> {
    pub(crate) fn new(key: &[u8]) -> Self {
        Self(HmacCore::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    #[inline(always)]
    pub(crate) fn start(&self) -> Mac<D> {
        Mac {
            core: self.0.clone(),
            buffer: Default::default(),
            output: Default::default(),
        }
    }

    /// The MAC of `parts`, one after another.
    pub(crate) fn sign(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut mac = self.start();
        parts.iter().for_each(|part| mac.update(part));
        mac.finish().to_vec()
    }
}

impl<D: EagerHash> Mac<D> {
    #[inline(always)]
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.buffer
            .digest_blocks(bytes, |blocks| self.core.update_blocks(blocks));
    }

    /// Call it once, after the last update.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> &[u8] {
        self.core
            .finalize_fixed_core(&mut self.buffer, &mut self.output);
        &self.output
    }
}

impl<D: EagerHash> Drop for Mac<D> {
    fn drop(&mut self) {
        self.output.as_mut_slice().zeroize();
    }
}
