//! Bedrock, Vertex and Azure: where each serves a model, and whose credentials it takes.
//!
//! Nothing here reads a file or runs a program until a request is about to go to that cloud.

pub mod aws;
pub mod sigv4;

use std::path::Path;

use anyhow::{Result, ensure};

use super::catalogue::{Catalogue, PlainName};
use super::keys::{Credential, is_plausible, run_for_credentials};
use super::variables::ProviderVariables;
use crate::error::usage;
use crate::process::{ChildEnv, Command};
use crate::spec::{Protocol, ProviderSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Bedrock,
    Vertex,
    Azure,
}

/// The way to one cloud's models of one protocol.
pub struct CloudRoute<'a> {
    pub cloud: Cloud,
    pub protocol: Protocol,
    pub settings: &'a ProviderSettings,
    pub variables: &'a ProviderVariables,
    pub model: &'a PlainName,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Bedrock, Self::Vertex, Self::Azure];

    pub fn name(self) -> &'static str {
        ["bedrock", "vertex", "azure"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cloud| name.eq_ignore_ascii_case(cloud.name()))
    }

    fn word_in_variables(self) -> &'static str {
        ["BEDROCK", "VERTEX", "FOUNDRY"][self as usize]
    }

    /// The cloud to which Claude Code's variables send Claude's requests.
    pub fn of_claude(variables: &ProviderVariables) -> Option<Self> {
        let switches =
            ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];
        Self::ALL.into_iter().find(|cloud| variables.is_on(switches[*cloud as usize]))
    }

    /// The cloud to which the variables of Google's libraries send Gemini's requests.
    pub fn of_gemini(variables: &ProviderVariables) -> Option<Self> {
        let switches = ["GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"];
        switches.iter().any(|name| variables.is_on(name)).then_some(Self::Vertex)
    }

    /// The protocol of this model or, where its name does not tell, of the usual one.
    pub fn protocol(self, model: Option<&str>, variables: &ProviderVariables) -> Protocol {
        let is_set_up_for_claude = |names: &[&'static str]| {
            Self::of_claude(variables) == Some(self) || variables.first(names).is_some()
        };
        let name = PlainName::of(model.unwrap_or_default());
        // With both of Azure's services set up, only Claude Code's switch makes a deployment Claude's.
        let is_openai = matches!(name.family(), "o1" | "o3" | "o4" | "gpt-oss")
            || (model.is_some()
                && Self::of_claude(variables) != Some(self)
                && variables.first(&OPENAI_PLACES).is_some());
        match (self, name.family()) {
            (_, "claude") => Protocol::Anthropic,
            (Self::Vertex, "gemini") => Protocol::Gemini,
            (Self::Bedrock | Self::Azure, "gpt") => Protocol::Responses,
            (Self::Bedrock, _) if model.is_some_and(|id| !id.starts_with("arn:")) => Protocol::Chat,
            (Self::Bedrock, _) => Protocol::Anthropic,
            (Self::Vertex, _) if is_set_up_for_claude(&["ANTHROPIC_VERTEX_PROJECT_ID"]) => {
                Protocol::Anthropic
            }
            (Self::Vertex, _) => Protocol::Gemini,
            (Self::Azure, _) if !is_openai && is_set_up_for_claude(&FOUNDRY_PLACES) => {
                Protocol::Anthropic
            }
            (Self::Azure, _) => Protocol::Responses,
        }
    }

    pub fn key_variables(self, protocol: Protocol) -> &'static [&'static str] {
        match (self, protocol) {
            (Self::Bedrock, _) => &["AWS_BEARER_TOKEN_BEDROCK"],
            (Self::Vertex, _) => &["CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"],
            (Self::Azure, Protocol::Anthropic) => {
                &["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"]
            }
            (Self::Azure, _) => &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
        }
    }

    /// The secrets that open more than models. Commands have them until this cloud is chosen.
    pub fn account_variables(self) -> &'static [&'static str] {
        match self {
            Self::Bedrock => &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
            Self::Vertex => self.key_variables(Protocol::Gemini),
            Self::Azure => &[],
        }
    }
}

const FOUNDRY_PLACES: [&str; 2] = ["ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"];
const OPENAI_PLACES: [&str; 3] =
    ["AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_RESOURCE_NAME"];

impl CloudRoute<'_> {
    /// Whether a gateway in front of the cloud signs for the user.
    pub fn skips_sign_in(&self) -> bool {
        self.variables.is_on(&format!("CLAUDE_CODE_SKIP_{}_AUTH", self.cloud.word_in_variables()))
    }

    /// What a protocol's own path follows, and the setting or variable that gave its start.
    pub fn address(&self) -> Result<(String, String)> {
        let is_claude = self.protocol == Protocol::Anthropic;
        let url_variables: &[_] = match (self.cloud, is_claude) {
            (Cloud::Bedrock, true) => {
                &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]
            }
            (Cloud::Bedrock, false) => &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
            (Cloud::Vertex, true) => &["ANTHROPIC_VERTEX_BASE_URL"],
            (Cloud::Vertex, false) => &["GOOGLE_VERTEX_BASE_URL"],
            (Cloud::Azure, true) => &FOUNDRY_PLACES[..1],
            (Cloud::Azure, false) => &OPENAI_PLACES[..2],
        };
        let setting = format!("providers.{}.baseUrl", self.cloud.name());
        let (written, source) = match (&self.settings.base_url, self.variables.first(url_variables))
        {
            (Some(url), _) => (url.clone(), setting),
            (None, Some((url, name))) if self.settings.resource.is_none() => (url, name.into()),
            (None, _) => (format!("https://{}", self.host()?), setting),
        };
        // People write the address with or without the part of the path that they know of.
        let root = written.split('?').next().unwrap_or_default();
        let mut root =
            root.split("/openai/deployments").next().unwrap_or(root).trim_end_matches('/');
        for end in [
            "/chat/completions",
            "/responses",
            "/messages",
            "/v1",
            "/v1beta1",
            "/openai",
            "/anthropic",
        ] {
            root = root.strip_suffix(end).unwrap_or(root);
        }
        let path = match (self.cloud, is_claude) {
            (Cloud::Vertex, _) => {
                let (version, maker) =
                    if is_claude { ("v1", "anthropic") } else { ("v1beta1", "google") };
                let (project, region) = (self.project()?, self.region()?);
                format!("{version}/projects/{project}/locations/{region}/publishers/{maker}")
            }
            (_, true) => "anthropic".into(),
            (_, false) => "openai/v1".into(),
        };
        Ok((format!("{root}/{path}"), source))
    }

    fn host(&self) -> Result<String> {
        Ok(match self.cloud {
            Cloud::Bedrock => format!("bedrock-runtime.{}.amazonaws.com", self.region()?),
            Cloud::Vertex => match self.region()?.as_str() {
                "global" => "aiplatform.googleapis.com".into(),
                area @ ("us" | "eu") => format!("aiplatform.{area}.rep.googleapis.com"),
                region => format!("{region}-aiplatform.googleapis.com"),
            },
            Cloud::Azure if self.protocol == Protocol::Anthropic => {
                let resource =
                    self.named("resource", &self.settings.resource, &FOUNDRY_PLACES[1..]);
                format!("{}.services.ai.azure.com", resource?)
            }
            Cloud::Azure => {
                let variables = ["AZURE_OPENAI_RESOURCE_NAME", "AZURE_OPENAI_ENDPOINT"];
                format!(
                    "{}.openai.azure.com",
                    self.named("resource", &self.settings.resource, &variables)?
                )
            }
        })
    }

    pub fn region(&self) -> Result<String> {
        let variables: &[_] = match (self.cloud, self.protocol) {
            (Cloud::Bedrock, _) => &["AWS_REGION", "AWS_DEFAULT_REGION"],
            (_, Protocol::Anthropic) => &["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"],
            _ => &["GOOGLE_CLOUD_LOCATION"],
        };
        let is_bedrock = self.cloud == Cloud::Bedrock;
        let of_model = self.region_variables().find_map(|it| Some((self.variables.get(&it)?, it)));
        match (&self.settings.region, of_model, self.variables.first(variables)) {
            (None, Some((region, variable)), _) => checked("region", region, &variable),
            (None, None, None) if is_bedrock => {
                let region = self.aws_profile().region().unwrap_or("us-east-1".into());
                checked("region", region, "your profile in ~/.aws/config")
            }
            (None, None, None) => Ok("global".into()),
            (set, ..) => self.named("region", set, variables),
        }
    }

    /// Claude Code's variables for one model's region, which have its version first or last.
    fn region_variables(&self) -> impl Iterator<Item = String> {
        let is_claude = self.cloud == Cloud::Vertex && self.protocol == Protocol::Anthropic;
        let line = self.model.line().join("_").to_uppercase();
        let version = self.model.version().iter().map(u8::to_string).collect::<Vec<_>>().join("_");
        let ends = [
            format!("{line}_{version}"),
            format!("{version}_{line}"),
            format!("{version}_0_{line}"),
        ];
        ends.into_iter().filter(move |_| is_claude).map(|end| format!("VERTEX_REGION_CLAUDE_{end}"))
    }

    /// The inference profile for a plain id, in the area of the models that the user has `named`.
    pub fn bedrock_id(
        &self,
        id: &str,
        catalogue: &Catalogue,
        mut named: impl Iterator<Item = String>,
    ) -> String {
        let maker = match id.split_once('-') {
            Some(("claude", _)) => "anthropic",
            Some(("gpt", _)) => "openai",
            _ => return id.into(),
        };
        let id = catalogue.bedrock_id(id).map_or_else(|| format!("{maker}.{id}"), Into::into);
        if id.contains("gpt-oss") {
            return id;
        }
        let region = self.region().unwrap_or_default();
        let around = match region.split('-').collect::<Vec<_>>()[..] {
            ["us", "gov", ..] => "us-gov",
            ["ap", ..] => "apac",
            [area @ ("us" | "eu" | "ca"), ..] => area,
            _ => "global",
        };
        let area_of = |name: String| {
            let last = name.trim_start_matches("bedrock:").rsplit('/').next()?;
            match last.split('.').collect::<Vec<_>>()[..] {
                [area, "anthropic" | "openai", ..] if !area.contains(':') => Some(area.to_owned()),
                // These ids do not name an area, and may well be kept to one.
                ["anthropic", _, ..] => Some(around.into()),
                _ => name.contains("arn:").then(|| around.into()),
            }
        };
        let area = self.variables.get("ANTHROPIC_BEDROCK_REGION_PREFIX");
        let area = area.or_else(|| named.find_map(area_of));
        let usual = if around == "us-gov" { around } else { "global" };
        format!("{}.{id}", area.as_deref().unwrap_or(usual))
    }

    fn project(&self) -> Result<String> {
        let mut variables = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
        if self.protocol == Protocol::Anthropic {
            variables.reverse();
        }
        self.named("project", &self.settings.project, &variables)
    }

    fn named(&self, key: &str, set: &Option<String>, variables: &[&'static str]) -> Result<String> {
        let places = format!("{} or providers.{}.{key}", variables.join(", "), self.cloud.name());
        let name = set.clone().or_else(|| Some(self.variables.first(variables)?.0));
        let name = name
            .ok_or_else(|| usage(format!("{} needs a {key}: set {places}", self.cloud.name())))?;
        checked(key, name, &places)
    }

    /// How many times its maker's price a model costs here. Keeping to one region costs more.
    pub fn price_factor(&self, id: &str) -> f64 {
        let is_regional = match self.cloud {
            Cloud::Bedrock => {
                let name = id.rsplit('/').next().unwrap_or(id);
                !name.starts_with("global.")
                    && [".anthropic.", ".openai."].iter().any(|it| name.contains(it))
            }
            Cloud::Vertex => self.region().is_ok_and(|region| region != "global"),
            Cloud::Azure => false,
        };
        if is_regional { 1.1 } else { 1.0 }
    }

    fn aws_profile(&self) -> aws::AwsProfile<'_> {
        aws::AwsProfile { chosen: self.settings.profile.as_deref(), variables: self.variables }
    }

    /// What the user is signed in to this cloud with.
    pub async fn credential(&self, cwd: &Path) -> Result<Credential> {
        let env = ChildEnv { set: (*self.variables.0).clone(), ..ChildEnv::default() };
        let (line, remedy) = match (self.cloud, self.protocol) {
            (Cloud::Bedrock, _) => return self.aws_profile().credential(cwd, &env).await,
            (Cloud::Vertex, _) => (
                "gcloud auth application-default print-access-token",
                "run `gcloud auth application-default login`",
            ),
            (Cloud::Azure, Protocol::Anthropic) => (
                "az account get-access-token --query accessToken --output tsv --scope https://ai.azure.com/.default",
                "run `az login`, or set ANTHROPIC_FOUNDRY_API_KEY",
            ),
            (Cloud::Azure, _) => (
                "az account get-access-token --query accessToken --output tsv --scope https://cognitiveservices.azure.com/.default",
                "run `az login`, or set AZURE_OPENAI_API_KEY",
            ),
        };
        let (program, arguments) = line.split_once(' ').unwrap_or_default();
        let command = Command::new(program, cwd, &env).args(arguments.split(' '));
        let token = run_for_credentials(command, program).await;
        let token = token.map_err(|error| anyhow::anyhow!("{error:#}; {remedy}"))?;
        ensure!(is_plausible(&token), "{program} printed no token; {remedy}");
        Ok(Credential::of(token))
    }
}

/// A name that goes into an address, and so must not be able to lead to another host.
fn checked(key: &str, name: String, places: &str) -> Result<String> {
    // An old project's name starts with its domain.
    let is_allowed =
        |c: char| c.is_ascii_alphanumeric() || c == '-' || (key == "project" && ".:".contains(c));
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed),
        usage(format!("{name:?} is not the name of a {key}; correct it in {places}"))
    );
    Ok(name)
}
