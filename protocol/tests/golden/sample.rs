//! Makes up values of any wire type. Each field's value comes from its name, so a field that moves,
//! comes or goes changes the bytes.

use std::any::type_name;
use std::collections::HashMap;

use serde::de::value::Error;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, SeqAccess,
    VariantAccess, Visitor,
};

#[derive(Default)]
pub struct Sampler {
    field: &'static str,
    /// Of the value that is being made, for those that check what they are given.
    type_name: &'static str,
    /// For each enum, how many of its variants have been taken and how many it has.
    variants: HashMap<&'static str, (usize, usize)>,
}

/// Enough values to hold every variant of each enum in the type.
pub fn samples<T: DeserializeOwned>() -> Vec<T> {
    let (mut sampler, mut samples) = (Sampler::default(), Vec::new());
    while samples.is_empty() || sampler.variants.values().any(|(taken, count)| taken < count) {
        (sampler.field, sampler.type_name) = ("value", type_name::<T>());
        samples.push(
            T::deserialize(&mut sampler)
                .unwrap_or_else(|error| panic!("{}: {error}", type_name::<T>())),
        );
    }
    samples
}

impl Sampler {
    fn number(&self) -> u8 {
        orca_protocol::digest::<1>(self.field)[0] % 128
    }

    fn text(&self) -> String {
        let ids = [
            ("RunId", "run"),
            ("TaskId", "task"),
            ("DispatchId", "ctx"),
            ("MessageId", "msg"),
            ("InputId", "input"),
            ("TerminalHandle", "term"),
            ("PaneId", "pane"),
            ("TeamId", "team"),
            ("WorkerId", "worker"),
        ];
        match ids.into_iter().find(|(name, _)| self.type_name.contains(name)) {
            Some((_, prefix)) => format!("{prefix}_{:012x}", self.number()),
            None if self.type_name.contains("Json<alloc::vec")
                || self.type_name.contains("Messages") =>
            {
                "[]".to_owned()
            }
            None if self.type_name.contains("Oid") => format!("{:040x}", self.number()),
            None if self.type_name.contains("Json<") => "{}".to_owned(),
            None => self.field.to_owned(),
        }
    }

    fn fields<'de, V: Visitor<'de>>(
        &mut self,
        names: Vec<&'static str>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(Fields(self, names.into_iter()))
    }
}

macro_rules! numbers {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_u8(self.number())
        }
    )+};
}

impl<'de> Deserializer<'de> for &mut Sampler {
    type Error = Error;

    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64 deserialize_f64);
    serde::forward_to_deserialize_any!(i8 i16 f32 char str string bytes byte_buf map identifier ignored_any);

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.text())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.number().is_multiple_of(2))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.type_name.ends_with("::Frame") {
            true => [0_u8, 0, 0, 0, 200, 0].to_vec().into_deserializer().deserialize_seq(visitor),
            false => self.deserialize_tuple(1, visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(vec![self.field; length], visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(names.to_vec(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // A system string has a variant for each kind of system, and takes only this one's.
        let count = if name == "OsString" { 1 } else { variants.len() };
        let (taken, _) = self.variants.entry(name).or_insert((0, count));
        self.field = variants[*taken % count];
        *taken += 1;
        visitor.visit_enum(self)
    }
}

struct Fields<'a>(&'a mut Sampler, std::vec::IntoIter<&'static str>);

impl<'de> SeqAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(name) = self.1.next() else { return Ok(None) };
        (self.0.field, self.0.type_name) = (name, type_name::<S::Value>());
        seed.deserialize(&mut *self.0).map(Some)
    }
}

impl<'de> EnumAccess<'de> for &mut Sampler {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(self.field.into_deserializer())?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Sampler {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.type_name = type_name::<S::Value>();
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(names.to_vec(), visitor)
    }
}
