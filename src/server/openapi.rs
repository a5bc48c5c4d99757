//! The description of the API in OpenAPI 3.1. It is made from the types that the routes read, so it cannot fall behind.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::office::Request;
use crate::protocol::{API_ROOT, IDEMPOTENCY_KEY};
use crate::reports::Paging;

pub struct Description {
    paths: Map<String, Value>,
    schemas: SchemaGenerator,
}

/// What a route that is asked with GET answers with.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Pages,
    One,
    /// The answer is in another system's format, and so has no envelope.
    Bare,
}

fn content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn operation(route: &str, summary: &str, answer: Value) -> Value {
    json!({
        "operationId": route.replace('/', "_"),
        "summary": summary,
        "responses": {
            "200": {"description": "The answer.", "content": content(answer)},
            "4XX": {"description": "The request is not understood, not allowed or refused. Nothing has changed.", "content": content(reference("Error"))},
            "5XX": {"description": "The ledger or MUNGE cannot be used. Repeat a write with its idempotency key.", "content": content(reference("Error"))},
        },
    })
}

fn parameter(name: &str, place: &str, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": place, "description": description, "schema": schema})
}

impl Description {
    pub fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { paths: Map::new(), schemas: settings.into_generator() }
    }

    /// The parameters are the options of the command.
    pub fn add_query<Q: clap::Args>(&mut self, route: &str, summary: &str, shape: Shape) {
        let command = Q::augment_args(clap::Command::new("query"));
        let option = |option: &clap::Arg| {
            let kind = if option.get_action().takes_values() { "string" } else { "boolean" };
            let help = option.get_help().map(ToString::to_string).unwrap_or_default();
            parameter(option.get_id().as_str(), "query", &help, json!({"type": kind}))
        };
        let mut parameters: Vec<Value> = command.get_arguments().map(option).collect();
        if shape == Shape::Pages {
            let rows = json!({"type": "integer", "minimum": 1, "maximum": Paging::MOST_ROWS});
            parameters.push(parameter("limit", "query", "The number of rows on a page", rows));
            parameters.push(parameter("cursor", "query", "The `next` of the page before", json!({"type": "string"})));
        }
        let mut operation = operation(
            route,
            summary,
            if shape == Shape::Bare { json!({"type": "object"}) } else { reference("Report") },
        );
        operation["parameters"] = parameters.into();
        self.paths.insert(format!("{API_ROOT}/{route}"), json!({"get": operation}));
    }

    pub fn add_post(&mut self, route: &str, summary: &str, body: Value, is_report: bool) -> &mut Value {
        let mut operation =
            operation(route, summary, if is_report { reference("Report") } else { json!({"type": "object"}) });
        operation["requestBody"] = json!({"content": content(body)});
        &mut self.paths.entry(format!("{API_ROOT}/{route}")).or_insert(json!({"post": operation}))["post"]
    }

    pub fn add_write<R: Request>(&mut self, summary: &str) {
        let mut body = R::json_schema(&mut self.schemas).to_value();
        // A schema that is referred to forbids other fields, and so would forbid the two that are added here.
        if let Some(name) = body["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            body = self.schemas.definitions()[name].clone();
        }
        body["properties"]["reason"] =
            json!({"type": "string", "description": "Why it is done. Only a dry run needs none.", "maxLength": 1000});
        body["properties"]["dry_run"] =
            json!({"type": "boolean", "description": "Say what would be done, and write nothing."});
        let key = "With the same key, a request that has been done before gets the same answer, and is not done again";
        let operation = self.add_post(R::ROUTE, summary, body, true);
        operation["parameters"] =
            json!([parameter(IDEMPOTENCY_KEY, "header", key, json!({"type": "string", "maxLength": 200}))]);
        operation["requestBody"]["required"] = true.into();
    }

    pub fn finish(mut self) -> Value {
        let (mut schemas, text) = (self.schemas.take_definitions(true), json!({"type": "string"}));
        let report = json!({"type": "object", "required": ["data", "unit", "notes"], "properties": {
            "data": {"description": "What the command of the same name prints with --json."},
            "unit": {"type": "string", "description": "The unit of each pool that is not in `units`."},
            "units": {"type": "object", "additionalProperties": text},
            "notes": {"type": "array", "items": text, "description": "Sentences for the reader."},
            "next": {"type": ["string", "null"], "description": "The cursor of the next page."},
        }});
        let problem =
            json!({"type": "object", "properties": {"file": text, "line": {"type": "integer"}, "message": text}});
        let error = json!({"type": "object", "required": ["error"], "properties": {
            "error": text,
            "field": {"type": "string", "description": "The field of the request that the error is about."},
            "problems": {"type": "array", "items": problem, "description": "The rows of a file that are wrong."},
        }});
        schemas.extend([("Report".into(), report), ("Error".into(), error)]);
        let munge = "`Munge CREDENTIAL`. The payload is `bursar` for reading. For a write it is `bursar ROUTE SHA256`, with the \
                     route as it follows /api/v1/ and the body's digest in hexadecimal, and then a space and any idempotency key.";
        json!({
            "openapi": "3.1.0",
            "info": {"title": "bursar", "version": env!("CARGO_PKG_VERSION"), "description": "The allocation office of a Slurm cluster."},
            "security": [{"token": []}, {"munge": []}, {"slurm": []}],
            "paths": self.paths,
            "components": {"schemas": schemas, "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "A secret from `bursar token add`."},
                "munge": {"type": "apiKey", "in": "header", "name": "Authorization", "description": munge},
                "slurm": {"type": "apiKey", "in": "header", "name": "Authorization", "description": "`Slurm CREDENTIAL`, made from a token of `scontrol token`, with the same payloads."},
            }},
        })
    }
}
