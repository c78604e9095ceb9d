"""Keys that are known by their shape: a provider's prefix, then random characters."""

from afterlog.storage.masking.rule import Rule

# A short prefix also turns up inside words and base64, so it must start a word. The end of an
# escape counts as a start: \n in JSON text, or %3D in a URL.
_WORD_START = r"(?<![A-Za-z0-9])|(?<=\\[ntr])|(?<=%[0-9A-F]{2})"
_WORD_END = r"(?![\w-])"
_NOT_WORDS = r"(?=[\w-]{0,80}?(?:[A-Z0-9]|[a-z]{20}))"
_HAS_DIGIT = r"(?=[A-Za-z]{0,60}\d)"
_BOTH_CASES = r"(?=\w{0,60}?[A-Z])(?=\w{0,60}?[a-z])"
_SCRAMBLED = r"(?=[\w+/-]{0,60}?(?:\d[A-Za-z]{1,20}\d|[a-z][A-Z]{1,20}[a-z]?[A-Z\d]))"


def _long_prefix(name: str, prefixes: str, rest: str, masks: str, keeps: str) -> Rule:
    """A rule for prefixes that chance would not produce, which match anywhere."""
    return Rule(name, prefixes, rest, masks=masks, keeps=keeps)


def _short_prefix(name: str, prefixes: str, rest: str, masks: str, keeps: str) -> Rule:
    """A rule for prefixes that only count when the key is a whole word."""
    return Rule(name, prefixes, rest + _WORD_END, _WORD_START, masks=masks, keeps=keeps)


# fmt: off
PROVIDER_KEYS = (
    # Model providers
    _long_prefix("anthropic-key", "sk-ant-", _NOT_WORDS + r"[\w-]{16,}",
        masks="sk-ant-api03-<95>", keeps="sk-ant-your-key-goes-here"),
    _long_prefix("openai-key", "sk-proj-|sk-svcacct-|sk-admin-", _NOT_WORDS + r"[\w-]{16,}",
        masks="sk-proj-<156>", keeps="task-admin-panel-for-the-team"),
    _long_prefix("openrouter-key", "sk-or-v1-", r"[\w-]{16,}",
        masks="sk-or-v1-<64 hex>", keeps="sk-or-v1-..."),
    _short_prefix("api-key", "sk-", "(?!ecdsa-|ssh-)" + _NOT_WORDS + r"[\w-]{16,300}",
        masks="sk-<32 hex>", keeps="sk-learn-compatible-estimators sk-ecdsa-sha2-nistp256"),
    Rule("api-key", "sk-", _BOTH_CASES + _HAS_DIGIT + r"[A-Za-z0-9]{32,64}" + _WORD_END,
        before="(?<![aeiou])", masks="-Xsk-<48>", keeps="task-<48>"),
    _short_prefix("huggingface-token", "hf_|api_org_", r"[A-Za-z0-9]{30,60}",
        masks="hf_<34>", keeps="hf_hub_download"),
    # Groq, xAI, Perplexity, Cerebras, Replicate, Pinecone, Supabase
    _short_prefix("api-key", "gsk_|xai-|pplx-|csk-|r8_|pcsk_|sbp_", _NOT_WORDS + r"\w{30,100}",
        masks="gsk_<52>", keeps="gsk_render_node_get_bounds_for_widget"),
    # Jina, Voyage, Figma, Fly, Grafana, Sourcegraph
    _short_prefix("api-key", "jina_|pa-|figd_|fo1_|glsa_|sgp_", _SCRAMBLED + r"[\w-]{40,100}",
        masks="pa-<43>", keeps="jina_embeddings_v3_with_late_chunking_and_long_context"),
    # NVIDIA, Tavily, Together, LangSmith, Weights & Biases
    _long_prefix("api-key", "nvapi-|tvly-|tgp_v1_|lsv2_pt_|lsv2_sk_|wandb_v1_", r"[\w-]{24,}",
        masks="tvly-<32>", keeps="tvly-YOUR_API_KEY"),

    # Clouds
    _long_prefix("aws-key", "AKIA", r"[A-Z0-9]{16}",
        masks="AKIA<16 upper>", keeps="SLOVAKIA"),
    _short_prefix("aws-key", "ASIA", r"[A-Z0-9]{16}",
        masks="ASIA<16 upper>", keeps="SOUTHEASTASIAPACIFICREGION01"),
    _long_prefix("aws-key", "bedrock-api-key-|ABSKQmVkcm9ja", r"[\w+/=]{30,}",
        masks="bedrock-api-key-<80>", keeps="bedrock-api-key-rotation"),
    _short_prefix("google-key", "AIza", r"[\w-]{30,45}",
        masks="AIza<35>", keeps="xAIzaB<34>"),
    _long_prefix("google-key", "AIzaSy|ya29.|GOCSPX-", r"[\w-]{20,}(?:\.[\w-]+)*",
        masks="ya29.<120>", keeps="ya29.token"),
    _short_prefix("google-key", "AQ.|1//0", _SCRAMBLED + r"[\w-]{40,300}",
        masks="1//0<100>", keeps="FAQ.<50>"),
    Rule("azure-key", "JQQJ99", r"[A-Za-z0-9]{18,}", before=r"[A-Za-z0-9]{52}",
        masks="<52>JQQJ99<26>", keeps="JQQJ99"),
    Rule("azure-key", "Q~", r"[\w~.-]{31,34}" + _WORD_END, before=r"[\w~.-]{3}\d",
        masks="<3>8Q~<34>", keeps="FAQ~<34>"),
    # DigitalOcean, Shopify
    _long_prefix("api-key", "dop_v1_|doo_v1_|dor_v1_|shpat_|shpss_|shpca_|shppa_", r"[\w-]{24,}",
        masks="dop_v1_<64 hex>", keeps="shpat_xxx"),
    # Alibaba
    _short_prefix("api-key", "LTAI", r"[A-Za-z0-9]{20}",
        masks="LTAI<20>", keeps="ALTAI<20>"),
    # ClickHouse Cloud
    _short_prefix("api-key", "4b1d", r"(?=\w{0,37}?[G-Zg-z])[A-Za-z0-9]{38}",
        masks="4b1d<38>", keeps="4b1d<38 hex>"),
    # Cloudflare
    _long_prefix("api-key", "v1.0-", r"[0-9a-f]{24}-[0-9a-f]{100,}",
        masks="v1.0-<24 hex>-<146 hex>", keeps="v1.0-<24 hex>"),

    # Code hosts, registries and CI
    _long_prefix("github-token", "ghp_|gho_|ghu_|ghs_|ghr_", r"[A-Za-z0-9]{30,}",
        masks="ghp_<36>", keeps="ghp_import"),
    _long_prefix("github-token", "github_pat_", r"\w{30,}",
        masks="github_pat_<22>_<59>", keeps="github_pat_expired"),
    _long_prefix("gitlab-token",
        "glpat-|gldt-|glrt-|glptt-|glcbt-|gloas-|glagent-|glft-|glffct-|glimt-|glsoat-|GR1348941",
        r"[\w-]{20,}(?:\.\w+)*", masks="glpat-<20>", keeps="glpat-xxxx"),
    # npm, E2B, Vercel, Prefect, Buildkite, Sonar, Adobe, Bitbucket
    _short_prefix("api-key", "npm_|e2b_|vcp_|pnu_|bkua_|squ_|sqp_|sqa_|p8e-|ATBB",
        r"[A-Za-z0-9]{28,100}", masks="npm_<36>", keeps="npm_package_config_node_gyp_OPTION_NAME"),
    # Linear, Docker, CircleCI, Contentful
    _long_prefix("api-key", "lin_api_|dckr_pat_|dckr_oat_|CCIPAT_|CCIPRJ_|CFPAT-", r"[\w-]{24,}",
        masks="dckr_pat_<27>", keeps="lin_api_client"),
    # Apify, RubyGems, Terraform
    _long_prefix("api-key", "apify_api_|rubygems_|.atlasv1.", r"[A-Za-z0-9]{36}[\w=-]*",
        masks="rubygems_<48 hex>", keeps="rubygems_version"),
    # Supabase, Sentry, Atlassian, PyPI
    _long_prefix("api-key", "sb_secret_|sntrys_|sntryu_|ATATT3|pypi-AgE", r"[\w+/=-]{24,}",
        masks="pypi-AgE<150>", keeps="sb_secret_..."),
    # Artifactory, Grafana, Facebook
    Rule("api-key", "AKCp|cmVmd|eyJrIjoi|EAAM|EAAC",
        _SCRAMBLED + r"[A-Za-z0-9]{59,400}=*(?![\w+/-])", before=rf"(?<![+/])(?:{_WORD_START})",
        masks="AKCp<69>", keeps=("iVBEAAC<80>", "iVB+EAAC<80>/AB")),

    # Other services
    _long_prefix("stripe-key", "sk_live_|sk_test_|sk_prod_|rk_live_|rk_test_|rk_prod_|whsec_",
        r"[A-Za-z0-9+/]{16,}", masks="sk_live_<99>", keeps="task_test_runner"),
    _long_prefix("slack-token", "xoxb-|xoxp-|xoxa-|xoxs-|xoxr-|xoxe-|xapp-", r"\d[\w-]{9,}",
        masks="xoxb-<12 digits>-<24>", keeps="xoxb-your-bot-token"),
    Rule("webhook", "hooks.slack.com/|discord.com/api/webhooks/|IncomingWebhook/",
        r"(?:services/|workflows/|triggers/)?([\w/-]{30,})",
        masks="https://hooks.slack.com/services/T0123/B0123/<24>",
        keeps="https://hooks.slack.com/services/..."),
    _short_prefix("sendgrid-key", "SG.", r"[\w-]{16,32}\.[\w-]{32,64}",
        masks="SG.<22>.<43>", keeps="MSG.<22>.<43>"),
    Rule("telegram-token", ":AA", r"[\w-]{30,36}" + _WORD_END, before=r"\d{8,12}",
        masks="<10 digits>:AA<33>", keeps="id:AA<33>"),
    _short_prefix("vault-token", "hvs.|hvb.|hvr.", r"[\w-]{24,1000}",
        masks="hvs.<90>", keeps="hvs.example.com"),
    # Grafana Cloud, Fly, 1Password
    _short_prefix("api-key", "glc_|fm2_|fm1a_|fm1r_|ops_eyJ", _SCRAMBLED + r"[\w+/-]{60,}=*",
        masks="glc_<120>", keeps="glc_context"),
    # Dropbox
    _short_prefix("api-key", "sl.|sl.u.", _SCRAMBLED + r"[\w-]{130,2000}",
        masks="sl.<135>", keeps="ssl.<135>"),
    # Resend
    _short_prefix("api-key", "re_", _NOT_WORDS + r"[A-Za-z0-9]{8}_[A-Za-z0-9]{24}",
        masks="re_<8>_<24>", keeps="re_compiled_pattern"),
    # Firecrawl, ElevenLabs, Databricks, Notion, Pulumi, Mailgun
    _short_prefix("api-key", "fc-|sk_|dapi|ntn_|secret_|pul-|key-",
        _HAS_DIGIT + r"[A-Za-z0-9]{32,64}", masks="dapi<32 hex>", keeps="task_<32 hex>"),
    # Heroku, New Relic, Postman, Square, OpenShift
    _long_prefix("api-key", "HRKU-|NRAK-|NRII-|PMAK-|sq0atp-|sq0csp-|sha256~", r"[\w-]{22,}",
        masks="NRAK-<27 upper>", keeps="sha256:<64 hex>"),
    # Brevo, Context7, PlanetScale
    _long_prefix("api-key", "xkeysib-|ctx7sk-|pscale_tkn_|pscale_pw_|pscale_oauth_", r"[\w-]{32,}",
        masks="pscale_pw_<43>", keeps="pscale_pw_xxx"),
    # Tailscale, Doppler, Dynatrace
    _long_prefix("api-key", "tskey-|dp.pt.|dp.st.|dp.sa.|dp.ct.|dt0c01.", r"[\w.-]{32,}",
        masks="tskey-auth-<17>-<33>", keeps="tskey-auth-xxxx"),
    # Mailchimp
    Rule("api-key", "|".join(f"-us{digit}" for digit in range(1, 10)), r"\d?" + _WORD_END,
        before=r"[0-9a-f]{32}", masks="<32 hex>-us14", keeps="cluster-us1"),

    # Of no provider
    _long_prefix("jwt", "eyJ", r"[\w-]{8,2000}\.eyJ[\w-]{8,}(?:\.[\w-]*)?",
        masks="eyJ<17>.eyJ<60>.<43>", keeps="eyJ<60>"),
    _long_prefix("private-key", "AGE-SECRET-KEY-", r"[A-Z0-9]{50,}",
        masks="AGE-SECRET-KEY-1<58 upper>", keeps="AGE-SECRET-KEY-..."),
    # A PEM file in base64, as Kubernetes keeps one: PKCS #8, RSA, EC and OpenSSH
    _long_prefix("private-key",
        "LS0tLS1CRUdJTiBQUklWQVRF|LS0tLS1CRUdJTiBSU0EgUFJJ|LS0tLS1CRUdJTiBFQyBQUklW"
        "|LS0tLS1CRUdJTiBPUEVOU1NI", r"[\w+/=]{40,}",
        masks="LS0tLS1CRUdJTiBSU0EgUFJJ<2000>", keeps="LS0tLS1CRUdJTiBDRVJUSUZJ<2000>"),
)
# fmt: on
