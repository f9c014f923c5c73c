//! The bridge's messages against the reflection of real plugins.

use std::{collections::BTreeMap, process::Stdio};

use prost::Message;
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    FileDescriptorSet, field_descriptor_proto::Type,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use tonic::transport::Endpoint;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};
use windlass_terraform::wire;

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// Where `bytes` stands in for a message, which is the same on the wire.
const LEFT_ENCODED: [(&str, &str); 6] = [
    ("Schema.Block.attributes", "Schema.Attribute"),
    ("Schema.Object.attributes", "Schema.Attribute"),
    ("GetProviderSchema.Response.provider", "Schema"),
    ("GetProviderSchema.Response.provider_meta", "Schema"),
    (
        "GetProviderSchema.Response.ResourceSchemasEntry.value",
        "Schema",
    ),
    (
        "GetProviderSchema.Response.DataSourceSchemasEntry.value",
        "Schema",
    ),
];

crate::trials![
    every_field_is_as_in_protocol_5,
    every_field_is_as_in_protocol_6,
];

async fn every_field_is_as_in_protocol_5() {
    let renamed = [
        ("ValidateProviderConfig", "PrepareProviderConfig"),
        ("ConfigureProvider", "Configure"),
        ("ValidateResourceConfig", "ValidateResourceTypeConfig"),
        ("ValidateDataResourceConfig", "ValidateDataSourceConfig"),
        ("StopProvider", "Stop"),
        ("Schema.Attribute5", "Schema.Attribute"),
    ];
    let absent = ["Schema.Attribute6", "Schema.Object"];
    compare(&reflect("random", 5).await, &renamed, &absent);
}

async fn every_field_is_as_in_protocol_6() {
    let renamed = [("Schema.Attribute6", "Schema.Attribute")];
    let theirs = reflect("restapi", 6).await;
    compare(&theirs, &renamed, &["Schema.Attribute5"]);
}

fn compare(theirs: &Definitions, renamed: &[(&str, &str)], absent: &[&str]) {
    let their_name = |name: &str| {
        let rename = |(ours, theirs): &(&str, &str)| {
            name.strip_prefix(ours)
                .map(|rest| format!("{theirs}{rest}"))
        };
        renamed.iter().find_map(rename).unwrap_or(name.into())
    };
    let ours = Definitions::of(&FileDescriptorSet::decode(wire::DESCRIPTORS).unwrap().file[0]);
    assert!(ours.fields.len() > 80);
    for (name, field) in &ours.fields {
        if absent.iter().any(|message| name.starts_with(message)) {
            continue;
        }
        let other = theirs.fields.get(&their_name(name));
        let other = other.unwrap_or_else(|| panic!("the plugin has no {name}"));
        let outline = |f: &FieldDescriptorProto| (f.number(), f.label());
        assert_eq!(outline(field), outline(other), "{name}");

        let expected = match LEFT_ENCODED.iter().find(|(encoded, _)| encoded == name) {
            Some((_, message)) => {
                assert_eq!(field.r#type(), Type::Bytes, "{name}");
                (Type::Message, (*message).to_owned())
            }
            None => (field.r#type(), their_name(type_name(field))),
        };
        if field.r#type() == Type::Enum && other.r#type() == Type::Enum {
            // Blocks and nested attributes share one enum here. Only a block can be a group.
            let mut values = ours.enums[type_name(field)].clone();
            values.retain(|value, _| value != "GROUP" || name != "Schema.Object.nesting");
            assert_eq!(values, theirs.enums[type_name(other)], "{name}");
        } else {
            let actual = (other.r#type(), type_name(other).to_owned());
            assert_eq!(expected, actual, "{name}");
        }
    }
}

/// Without the package.
fn type_name(field: &FieldDescriptorProto) -> &str {
    field.type_name().splitn(3, '.').nth(2).unwrap_or_default()
}

/// By name within the package.
#[derive(Default)]
struct Definitions {
    fields: BTreeMap<String, FieldDescriptorProto>,
    enums: BTreeMap<String, BTreeMap<String, i32>>,
}

impl Definitions {
    fn of(file: &FileDescriptorProto) -> Self {
        let mut definitions = Self::default();
        definitions.add("", &file.message_type, &file.enum_type);
        definitions
    }

    fn add(&mut self, scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) {
        for each in enums {
            let values = each.value.iter().map(|v| (v.name().into(), v.number()));
            let name = format!("{scope}{}", each.name());
            self.enums.insert(name, values.collect());
        }
        for message in messages {
            let scope = format!("{scope}{}.", message.name());
            for field in &message.field {
                let name = format!("{scope}{}", field.name());
                self.fields.insert(name, field.clone());
            }
            self.add(&scope, &message.nested_type, &message.enum_type);
        }
    }
}

async fn reflect(plugin: &str, protocol: u8) -> Definitions {
    let folder = TempDir::new().unwrap();
    let mut process = Command::new(windlass_devkit::terraform_plugin(plugin).await.unwrap())
        .env("TF_PLUGIN_MAGIC_COOKIE", COOKIE)
        .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
        .env("PLUGIN_UNIX_SOCKET_DIR", folder.path())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
    let handshake = lines.next_line().await.unwrap().unwrap();
    let socket = handshake.split('|').nth(3).unwrap();

    let endpoint = Endpoint::new(format!("unix://{socket}")).unwrap();
    let mut client = ServerReflectionClient::new(endpoint.connect().await.unwrap());
    let service = format!("tfplugin{protocol}.Provider");
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::FileContainingSymbol(service)),
    };
    let answers = client.server_reflection_info(tokio_stream::once(request));
    let answer = answers.await.unwrap().into_inner().message().await;
    match answer.unwrap().unwrap().message_response.unwrap() {
        MessageResponse::FileDescriptorResponse(files) => {
            let file = FileDescriptorProto::decode(files.file_descriptor_proto[0].as_slice());
            Definitions::of(&file.unwrap())
        }
        other => panic!("{other:?}"),
    }
}
